// The tuning cache on disk. Whatever is wrong with it costs speed, and is never an error.
#include <map>

#include "calls/samples.hpp"
#include "support/cache_fixture.hpp"

namespace kops_test {
namespace {

namespace fs = std::filesystem;

class Cache : public CacheTest {
 protected:
  static Call product(std::int64_t rows = 96) { return prepare(device(), tunable_matmul(rows)); }
};
KOPS_RUN_ON_EACH_DEVICE(Cache);

TEST_P(Cache, AnEntryIsOneSmallTextFile) {
  const Call call = product();
  const fs::path entry = tune_new_entry(call);
  const std::string contents = read_file(entry);
  EXPECT_TRUE(entry.filename().string().starts_with("matmul-")) << entry;
  EXPECT_TRUE(contents.starts_with("kops-tuning-cache 1\nkey: matmul ")) << contents;
  const std::string choice = expect_origin(call, KOPS_TUNE_CACHED, KOPS_ORIGIN_CACHED);
  EXPECT_TRUE(contents.ends_with("\nchoice: " + choice + "\n")) << contents;
  EXPECT_EQ(std::distance(fs::directory_iterator(directory()), {}), 1);
}

TEST_P(Cache, AnInvalidEntryIsAMissAndIsReplaced) {
  const Call call = product();
  const fs::path entry = tune_new_entry(call);
  const std::string sound = read_file(entry);
  const std::map<std::string, std::string> invalid{
      {"empty", ""},
      {"cut short", sound.substr(0, sound.size() - 2)},
      {"binary", std::string("\x7f\0\xff\n\n\n", 6)},
      {"enormous", sound + std::string(1 << 20, 'x')},
      {"of another format", "kops-tuning-cache 999" + sound.substr(sound.find('\n'))},
      {"for another key", read_file(tune_new_entry(product(500)))},
      {"of a kernel that is gone", sound.substr(0, sound.find("choice: ")) + "choice: abacus:1\n"},
  };
  for (const auto& [kind, contents] : invalid) {
    SCOPED_TRACE(kind);
    write_file(entry, contents);
    use_directory(directory());
    expect_origin(call, KOPS_TUNE_CACHED, KOPS_ORIGIN_DEFAULT);
    expect_origin(call, KOPS_TUNE_ON, KOPS_ORIGIN_TUNED);
    EXPECT_NE(read_file(entry), contents);
    use_directory(directory());
    expect_origin(call, KOPS_TUNE_CACHED, KOPS_ORIGIN_CACHED);
  }
}

TEST_P(Cache, AConfigThatIsGoneIsAMiss) {
  const Call call = product();
  const std::string first = call.dry_run(make_exec(KOPS_TUNE_OFF)).kernel;
  store_choice(tune_new_entry(call), first.substr(0, first.find(':')) + ":abacus");
  expect_origin(call, KOPS_TUNE_CACHED, KOPS_ORIGIN_DEFAULT);
  expect_origin(call, KOPS_TUNE_ON, KOPS_ORIGIN_TUNED);
  use_directory(directory());
  expect_origin(call, KOPS_TUNE_CACHED, KOPS_ORIGIN_CACHED);
}

TEST_P(Cache, ChoicesThatCannotBeWrittenStayInMemory) {
  const Call call = product();
  const fs::path entry = tune_new_entry(call);
  fs::remove(entry);
  fs::create_directory(entry);
  // Permissions would not stop root, but these do.
  write_file(directory() / "file", "precious");
  for (const fs::path& unwritable : {directory(), directory() / "file" / "cache"}) {
    use_directory(unwritable);
    const std::string choice = expect_origin(call, KOPS_TUNE_ON, KOPS_ORIGIN_TUNED);
    EXPECT_EQ(expect_origin(call, KOPS_TUNE_ON, KOPS_ORIGIN_CACHED), choice);
  }
  EXPECT_EQ(read_file(directory() / "file"), "precious");
  EXPECT_EQ(std::distance(fs::directory_iterator(directory()), {}), 2);
}

TEST_P(Cache, AMissingDirectoryIsCreatedOnlyToStore) {
  const fs::path nested = directory() / "a" / "b";
  use_directory(nested);
  expect_origin(product(), KOPS_TUNE_CACHED, KOPS_ORIGIN_DEFAULT);
  EXPECT_FALSE(fs::exists(nested));
  expect_origin(product(), KOPS_TUNE_ON, KOPS_ORIGIN_TUNED);
  EXPECT_EQ(entries_in(nested).size(), 1U);
}

TEST_P(Cache, TheFirstEntryWins) {
  const Call call = product();
  const std::string theirs = call.dry_run(make_exec(KOPS_TUNE_OFF)).candidates.back();
  const fs::path entry = tune_new_entry(call);
  store_choice(entry, theirs);
  const std::string contents = read_file(entry);

  // Another process publishes its entry after this one has seen a miss.
  fs::remove(entry);
  expect_origin(call, KOPS_TUNE_CACHED, KOPS_ORIGIN_DEFAULT);
  write_file(entry, contents);
  EXPECT_EQ(expect_origin(call, KOPS_TUNE_ON, KOPS_ORIGIN_CACHED), theirs);
  EXPECT_EQ(read_file(entry), contents);
}

TEST_P(Cache, CopyingMergesDirectories) {
  const ScratchDirectory other;
  expect_origin(product(96), KOPS_TUNE_ON, KOPS_ORIGIN_TUNED);
  use_directory(other.path());
  expect_origin(product(96), KOPS_TUNE_CACHED, KOPS_ORIGIN_DEFAULT);
  expect_origin(product(500), KOPS_TUNE_ON, KOPS_ORIGIN_TUNED);

  fs::copy(other.path(), directory());
  fs::permissions(directory(), fs::perms::owner_write, fs::perm_options::remove);
  use_directory(directory());
  expect_origin(product(96), KOPS_TUNE_CACHED, KOPS_ORIGIN_CACHED);
  expect_origin(product(500), KOPS_TUNE_CACHED, KOPS_ORIGIN_CACHED);
  fs::permissions(directory(), fs::perms::owner_write, fs::perm_options::add);
}

TEST(CacheDirectory, MayNotBeEmpty) {
  EXPECT_EQ(kops_set_cache_dir(""), KOPS_ERR_INVALID);
  EXPECT_TRUE(std::string(kops_last_error()).starts_with("kops_set_cache_dir: path"));
}

}  // namespace
}  // namespace kops_test
