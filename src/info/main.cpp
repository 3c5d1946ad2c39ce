// kops-info: `kops info` for machines without Python.
#include <kops/kops.h>

#include <cstdio>
#include <string_view>

namespace {

constexpr const char* kUsage =
    "Usage: kops-info [--check] [--json]\n"
    "Shows the devices, and which kernel serves each operation in each type.\n"
    "  --check  also run each of them, and exit with 1 if a result is wrong\n"
    "  --json   print one JSON object\n";

}  // namespace

int main(int argc, char** argv) {
  bool check = false, json = false;
  for (int i = 1; i < argc; ++i) {
    const std::string_view argument = argv[i];
    if (argument == "--check") {
      check = true;
    } else if (argument == "--json") {
      json = true;
    } else if (argument == "--help" || argument == "-h") {
      std::fputs(kUsage, stdout);
      return 0;
    } else {
      std::fprintf(stderr, "kops-info: unknown argument \"%s\"\n%s", argv[i], kUsage);
      return 2;
    }
  }

  kops_system_info info = KOPS_SYSTEM_INFO_INIT;
  if (kops_system_describe(check ? KOPS_SELF_TEST : 0, &info) != KOPS_OK) {
    std::fprintf(stderr, "kops-info: %s\n", kops_last_error());
    return 1;
  }
  const int written = json ? std::puts(info.json) : std::fputs(info.text, stdout);
  if (written == EOF || std::fflush(stdout) == EOF) {
    std::perror("kops-info: writing the output");
    return 1;
  }
  return check && info.failures != 0 ? 1 : 0;
}
