// The device's part of a key, as release 1.0 spells it. tests/compatibility holds the rest of the
// format to that release, but runs without a GPU.
#include <regex>

#include "calls/samples.hpp"
#include "support/cache_fixture.hpp"

namespace kops_test {
namespace {

class CacheFormat : public CacheTest {};
KOPS_RUN_ON_EACH_DEVICE(CacheFormat);

TEST_P(CacheFormat, NamesTheDeviceAsTheFirstReleaseDid) {
  const std::string entry = read_file(tune_new_entry(prepare(device(), tunable_matmul())));
  const std::string place = device() == Device::cpu
                                ? "on [^\n]+, [a-z0-9_]+, [0-9]+ threads?"
                                : "cublaslt=([0-9]+|none) on [^\n]+ sm_[0-9]+ x[0-9]+";
  const std::string pattern =
      "kops-tuning-cache 1\nkey: matmul [^\n]* out=[^ ]+ " + place + "\nchoice: [^ \n]+\n";
  EXPECT_TRUE(std::regex_match(entry, std::regex(pattern))) << entry;
}

}  // namespace
}  // namespace kops_test
