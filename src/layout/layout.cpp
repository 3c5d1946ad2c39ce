#include "layout/layout.hpp"

#include <atomic>

namespace {

std::atomic<std::int64_t> last_serial{0};

}  // namespace

kops_layout::kops_layout(const std::vector<kops::layout::BitMatrix>& planned,
                         const kops_layout_info& info)
    : info_(info), serial_(++last_serial), planned_(planned, static_cast<int>(info.block_size)) {
  place(on_host_, planned_.words().data());
}

void kops_layout::prepare(const kops::Device& device) const {
  static_cast<void>(copy_on(device));
}

const kops::LayoutPlan& kops_layout::on(const kops::Device& device) const {
  const Copy* copy = copy_on(device);
  if (copy == nullptr) return on_host_;
  device.retain(copy->words);
  return copy->plan;
}

const kops_layout::Copy* kops_layout::copy_on(const kops::Device& device) const {
  // The CPU takes no lock, which a forked child could find held for ever.
  if (device.is_cpu()) return nullptr;

  const std::scoped_lock lock(mutex_);
  Copy& copy = copies_[device.info().index];
  if (!copy.words) {
    copy.words = device.share(planned_.words());
    place(copy.plan, copy.words.get());
  }
  return &copy;
}

void kops_layout::place(kops::LayoutPlan& plan, const std::int32_t* origin) const {
  plan = planned_.plan_at(origin);
  plan.grid.plan = &plan;
  plan.on_host = &on_host_;
}
