// What libkops.so brings into a process.
#include <dlfcn.h>
#include <elf.h>

#include <cstring>

#include "calls/samples.hpp"
#include "support/child_process.hpp"
#include "support/fixture.hpp"

namespace kops_test {
namespace {

/// The dynamic symbols and tags in the file of the loaded library.
class LibraryFile {
 public:
  LibraryFile() {
    // The version string lies in the library, where a function's address may not.
    Dl_info info{};
    if (dladdr(kops_version(), &info) == 0) throw std::runtime_error("cannot find libkops");
    bytes_ = read_file(info.dli_fname);
  }

  [[nodiscard]] std::vector<std::string> exports() const {
    return names<Elf64_Sym>(SHT_DYNSYM, [](const Elf64_Sym& symbol) {
      // The name of the version is an absolute symbol.
      return symbol.st_shndx == SHN_UNDEF || symbol.st_shndx == SHN_ABS ? 0 : symbol.st_name;
    });
  }

  [[nodiscard]] std::vector<std::string> tagged(Elf64_Sxword tag) const {
    return names<Elf64_Dyn>(SHT_DYNAMIC, [tag](const Elf64_Dyn& entry) {
      return entry.d_tag == tag ? entry.d_un.d_val : 0;
    });
  }

 private:
  template <class Record>
  [[nodiscard]] Record record(std::size_t table, std::size_t index) const {
    Record result{};
    std::memcpy(&result, &bytes_.at(table + index * sizeof(Record)), sizeof(Record));
    return result;
  }

  /// `name_offset` gives an entry's place in the string table, or zero to leave it out.
  template <class Entry, class Function>
  [[nodiscard]] std::vector<std::string> names(Elf64_Word section_type,
                                               const Function& name_offset) const {
    std::vector<std::string> result;
    const auto header = record<Elf64_Ehdr>(0, 0);
    for (int s = 0; s < header.e_shnum; ++s) {
      const auto section = record<Elf64_Shdr>(header.e_shoff, s);
      if (section.sh_type != section_type) continue;
      const auto strings = record<Elf64_Shdr>(header.e_shoff, section.sh_link);
      for (std::size_t i = 0; i < section.sh_size / sizeof(Entry); ++i) {
        const std::size_t offset = name_offset(record<Entry>(section.sh_offset, i));
        if (offset != 0) result.emplace_back(&bytes_.at(strings.sh_offset + offset));
      }
    }
    return result;
  }

  std::string bytes_;
};

TEST(Loading, ExportsOnlyTheApi) {
  const std::vector<std::string> exports = LibraryFile().exports();
  for (const char* name :
       {"kops_matmul", "kops_softmax_backward", "kops_layout_create", "kops_layout_destroy",
        "kops_layout_prepare", "kops_layout_describe", "kops_sparse_sdd", "kops_sparse_dsd",
        "kops_sparse_dds", "kops_sparse_softmax", "kops_sparse_softmax_backward"}) {
    EXPECT_EQ(std::count(exports.begin(), exports.end(), name), 1) << name;
  }
  for (const std::string& name : exports) {
    EXPECT_TRUE(name.starts_with("kops_")) << name;
  }
}

TEST(Loading, HasAVersionedSoname) {
  EXPECT_EQ(LibraryFile().tagged(DT_SONAME), std::vector<std::string>{"libkops.so.1"});
}

TEST(Loading, NeedsOnlyTheCAndCxxRuntimes) {
  constexpr std::array kRuntimes{"libc.",       "libm.",    "libdl.",     "librt.",
                                 "libpthread.", "ld-",      "libstdc++.", "libc++",
                                 "libgcc_s.",   "libasan.", "libubsan.",  "libtsan."};
  const std::vector<std::string> needed = LibraryFile().tagged(DT_NEEDED);
  EXPECT_FALSE(needed.empty());
  for (const std::string& name : needed) {
    EXPECT_TRUE(std::any_of(kRuntimes.begin(), kRuntimes.end(), [&](const char* runtime) {
      return name.starts_with(runtime);
    })) << name;
  }
}

TEST(Loading, CpuCallsOpenNoGpuLibrary) {
  if (!is_child()) {
    ChildProcess().expect_success();
    return;
  }
  for (const Call& call : one_call_of_each(Device::cpu)) {
    expect_right(call, make_exec(KOPS_TUNE_ON));
  }
  const std::string mapped = read_file("/proc/self/maps");
  EXPECT_NE(mapped.find("libkops"), std::string::npos);
  for (const char* name : {"libcuda", "libcublas", "/dev/nvidia"}) {
    EXPECT_EQ(mapped.find(name), std::string::npos) << name;
  }
}

}  // namespace
}  // namespace kops_test
