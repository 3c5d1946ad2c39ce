// Tensor descriptors, with option and exec structs of any size, for every operation. Each call is a
// dry run first. One that is small enough then runs, on exactly the memory that it describes.
#include "oracle.hpp"
#include "trial.hpp"

namespace kops_fuzz {
namespace {

/// Any exec, of any size. It asks for tuning only in a dry run: the cache fuzzer does the rest.
void try_any_exec(Arguments& args, const Call& call, const Outcome& planned) {
  Choices& choices = args.choices;
  if (args.backed() && choices.one_in(8)) {
    try_as_given(args, call, nullptr, false);
    return;
  }
  kops_exec fields{.flags = static_cast<std::uint32_t>(args.integer(choices.up_to(7))),
                   .tune = static_cast<std::int32_t>(args.integer(choices.up_to(3)))};
  if (!args.backed() || fields.tune == KOPS_TUNE_ON) fields.flags |= KOPS_DRY_RUN;

  std::string name = planned.candidates.empty() ? "" : choices.pick(planned.candidates);
  if (args.flaw()) {
    name = name.substr(0, choices.byte());
    name += choices.text(8);
    fields.kernel = name.c_str();
  }

  Bytes workspace;
  if (args.flaw()) {
    workspace.resize(choices.up_to(1 << 16));
    fields.workspace = choices.one_in(4) ? nullptr : workspace.data();
    fields.workspace_size = workspace.size();
  }

  // The library writes the report, so that lies outside the memory that must not change.
  Arguments report_memory(choices, Mood::flawed);
  if (choices.coin()) fields.report = report_memory.sized(kops_report{});
  const bool dry = (fields.flags & KOPS_DRY_RUN) != 0;
  const kops_exec* exec = args.sized(fields);
  const kops_status status = try_as_given(args, call, exec, dry).status;
  require(status == KOPS_OK || !args.valid() || !report_memory.valid(), "a valid exec is accepted");
}

/// Runs a candidate twice, each time in just the workspace that it asks for, but with other dirt.
void try_candidate(Arguments& args, const Call& call, const std::string& candidate,
                   std::uint32_t flags) {
  kops_exec exec{.flags = flags | KOPS_DRY_RUN, .kernel = candidate.c_str()};
  const Outcome sized = try_with_report(args, call, exec);
  require(sized.status == KOPS_OK && sized.kernel == candidate, "a candidate can be forced");
  exec.flags = flags;
  exec.workspace_size = sized.workspace_size;
  const auto run_in = [&](Byte dirt) {
    const std::size_t misalignment = args.choices.byte();
    Bytes workspace(misalignment + exec.workspace_size, dirt);
    exec.workspace = exec.workspace_size == 0 ? nullptr : &workspace[misalignment];
    return try_with_report(args, call, exec);
  };
  const Outcome first = run_in(Byte{0xff});
  require(first.status == KOPS_OK || !args.valid(), "a valid call runs");
  require(first.status == KOPS_OK || std::strstr(kops_last_error(), "workspace") == nullptr,
          "the reported workspace is enough");
  if (first.status != KOPS_OK) return;
  require(run_in(Byte{0}).results == first.results, "results ignore the workspace's contents");
}

void fuzz(Choices choices, bool wild) {
  kops_set_num_threads(choices.pick({1, 1, 2, 7}));
  const Mood tame = choices.pick({Mood::flawed, Mood::flawed, Mood::sound});
  Arguments args(choices, wild ? Mood::wild : tame);
  const Call call = draw_call(args);

  const std::uint32_t flags = choices.coin() ? KOPS_DETERMINISTIC : 0;
  const Outcome planned = try_with_report(args, call, {.flags = flags | KOPS_DRY_RUN});
  require(planned.status == KOPS_OK || !args.valid(), "a valid call is accepted");
  if (planned.status == KOPS_OK && args.backed() && !wild) {
    try_candidate(args, call, planned.candidates.empty() ? "" : choices.pick(planned.candidates),
                  flags);
  }
  if (choices.coin()) try_any_exec(args, call, planned);
}

}  // namespace
}  // namespace kops_fuzz

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  kops_fuzz::use_empty_cache();
  // Huge sizes reach no new code, so the corpus would lose them if they were a choice of their own.
  for (const bool wild : {false, true}) {
    kops_fuzz::fuzz(kops_fuzz::Choices({data, size}), wild);
  }
  return 0;
}
