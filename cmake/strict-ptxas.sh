#!/bin/sh
# Runs an nvcc command that has -Xptxas=-v, and fails if ptxas reports a spill or a lost
# optimisation (its C75xx messages). The rest of that report is left out.
report=$("$@" 2>&1)
status=$?
printf '%s\n' "$report" | grep -vE '^ptxas info|bytes stack frame|^$' >&2

faults=$(printf '%s\n' "$report" | grep -E -B1 '\(C75[0-9][0-9]\)|[1-9][0-9]* bytes (spill|stack frame)')
if [ -n "$faults" ]; then
  printf '%s\n' "$faults" >&2
  echo "error: a Hopper kernel uses local memory or its wgmma is serialised." \
    "-DKOPS_STRICT_KERNELS=OFF builds it anyway." >&2
  exit 1
fi
exit $status
