// What a kops_layout is: a plan on the host, and its copies on the devices that have used it.
#pragma once

#include <kops/kops.h>

#include <map>
#include <mutex>

#include "core/device.hpp"
#include "layout/planner.hpp"

struct kops_layout {
 public:
  /// `planned` holds the grid of every head, or the one that all have. `info` is as it was given.
  kops_layout(const std::vector<kops::layout::BitMatrix>& planned, const kops_layout_info& info);

  [[nodiscard]] const kops_layout_info& info() const { return info_; }
  /// Never that of another layout, not even of one that later has this address.
  [[nodiscard]] std::int64_t serial() const { return serial_; }

  [[nodiscard]] const kops::LayoutPlan& on_host() const { return on_host_; }
  /// Copies the plan to the device, if it is not there yet.
  void prepare(const kops::Device& device) const;
  /// For work that is about to run there, or to be captured. Prepares the device.
  [[nodiscard]] const kops::LayoutPlan& on(const kops::Device& device) const;

 private:
  struct Copy {
    kops::Constants words;
    kops::LayoutPlan plan;
  };

  /// Null for the CPU.
  [[nodiscard]] const Copy* copy_on(const kops::Device& device) const;
  void place(kops::LayoutPlan& plan, const std::int32_t* origin) const;

  kops_layout_info info_;
  std::int64_t serial_;
  kops::layout::PlannedWords planned_;
  kops::LayoutPlan on_host_;
  mutable std::mutex mutex_;
  /// By the GPU's ordinal.
  mutable std::map<int, Copy> copies_;
};
