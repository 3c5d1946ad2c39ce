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

const kops::LayoutPlan& kops_layout::on(const kops::Device& device) const {
  // The CPU takes no lock, which a forked child could find held for ever.
  if (device.info().compute_capability == 0) return on_host_;

  const std::scoped_lock lock(mutex_);
  Copy& copy = copies_[device.info().index];
  if (!copy.words) {
    copy.words = device.share(planned_.words());
    place(copy.plan, copy.words.get());
  }
  device.retain(copy.words);
  return copy.plan;
}

void kops_layout::place(kops::LayoutPlan& plan, const std::int32_t* origin) const {
  plan = planned_.plan_at(origin);
  plan.grid.plan = &plan;
  plan.on_host = &on_host_;
}
