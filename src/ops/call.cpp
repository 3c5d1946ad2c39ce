#include "ops/call.hpp"

#include <cstring>

#include "core/error.hpp"
#include "cpu/device.hpp"
#include "cuda/device.hpp"
#include "ops/dlpack_reader.hpp"
#include "ops/overlap.hpp"

namespace kops::ops {
namespace {

constexpr std::uint32_t kKnownFlags = KOPS_DETERMINISTIC | KOPS_CHECK_INDICES | KOPS_DRY_RUN;
constexpr std::size_t kTypicalSignatureWords = 96;
constexpr std::size_t kMaxKernelName = 255;
constexpr std::size_t kMaxWorkspace = std::size_t{1} << 58;

/// Managed memory is that of no GPU in particular.
DLDevice normalise(const char* name, const DLDevice& given) {
  if (is_on_host(given)) return {kDLCPU, 0};
  const std::int32_t type = device_type_of(given);
  if (type == kDLCUDAManaged) return {kDLCUDA, cuda::kCurrentDevice};
  if (type != kDLCUDA) {
    unsupported(name, ": expected a CPU or CUDA tensor, got DLPack device type ", type);
  }
  if (given.device_id < 0) invalid(name, ": expected a device_id >= 0, got ", given.device_id);
  return given;
}

std::string describe(const DLDevice& place) {
  if (place.device_type == kDLCPU) return "cpu";
  return place.device_id == cuda::kCurrentDevice ? "cuda (managed)"
                                                 : concat("cuda:", place.device_id);
}

/// All that a kernel may ask of an address: its offset in a 16-byte vector, or else its alignment.
std::int64_t alignment_class(const std::byte* data) {
  const auto phase = static_cast<std::int64_t>(reinterpret_cast<std::uintptr_t>(data) % 16);
  return phase != 0 ? phase : common_alignment(256, data);
}

}  // namespace

Call::Call(const char* operation, const kops_exec& exec) : operation_(operation), exec_(exec) {
  if ((exec.flags & ~kKnownFlags) != 0) {
    invalid("exec.flags: expected a sum of kops_exec_flag (at most ", kKnownFlags, "), got ",
            exec.flags);
  }
  if (exec.tune < KOPS_TUNE_DEFAULT || exec.tune > KOPS_TUNE_OFF) {
    invalid("exec.tune: expected a kops_tune_policy (0 to 3), got ", exec.tune);
  }
  if (exec.workspace == nullptr && exec.workspace_size != 0) {
    invalid("exec.workspace: expected memory of workspace_size ", exec.workspace_size,
            ", got NULL");
  }
  if (exec.workspace_size > kMaxWorkspace) {
    invalid("exec.workspace_size: expected at most 2^58, got ", exec.workspace_size);
  }
  if (exec.kernel != nullptr && strnlen(exec.kernel, kMaxKernelName + 1) > kMaxKernelName) {
    invalid("exec.kernel: expected a name of at most ", kMaxKernelName, " bytes, got a longer one");
  }
  signature_.reserve(kTypicalSignatureWords);
  note(reinterpret_cast<std::intptr_t>(operation));
}

Tensor Call::tensor(const char* name, const DLTensor* given) {
  if (given == nullptr) invalid(name, ": expected a tensor, got NULL");
  share_device(name, given->device);
  const Tensor tensor = read_tensor(name, *given);
  if (given->data == nullptr && !has(KOPS_DRY_RUN)) expect_memory(tensor);
  if (exec_.workspace != nullptr) expect_outside_workspace(tensor, exec_);

  note(tensor.rank(), tensor.dtype, alignment_class(tensor.data));
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    note(tensor.shape[axis], tensor.strides[axis]);
  }
  return tensor;
}

Tensor Call::optional_tensor(const char* name, const DLTensor* given) {
  if (given != nullptr) return tensor(name, given);
  note(-1);  // no tensor has this rank
  return {};
}

void Call::share_device(const char* name, const DLDevice& given) {
  const DLDevice place = normalise(name, given);
  const bool same_kind = place.device_type == place_.device_type;
  if (placed_by_ == nullptr || (same_kind && place_.device_id == cuda::kCurrentDevice)) {
    place_ = place;
    placed_by_ = name;
    return;
  }
  const bool same_gpu =
      place.device_id == place_.device_id || place.device_id == cuda::kCurrentDevice;
  if (!same_kind || !same_gpu) {
    invalid(name, ": expected a tensor on ", describe(place_), " like ", placed_by_,
            ", got one on ", describe(place));
  }
}

const Device& Call::device() {
  if (!device_) {
    device_ = on_cpu() ? cpu::open_device()
                       : cuda::open_device(place_.device_id, exec_.stream, operation_);
    note(place_.device_type, device_->info().index, device_->info().processors);
  }
  return *device_;
}

}  // namespace kops::ops
