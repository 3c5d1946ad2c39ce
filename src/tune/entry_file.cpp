#include "tune/entry_file.hpp"

#include <fcntl.h>
#include <sys/random.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <string_view>
#include <system_error>

#include "core/log.hpp"

namespace kops::tune {
namespace {

constexpr std::string_view kFormatLine = "kops-tuning-cache 1\n";
constexpr std::size_t kMaxEntryBytes = 4096;

std::string hex(std::uint64_t value) {
  std::array<char, 17> digits{};
  std::snprintf(digits.data(), digits.size(), "%016llx", static_cast<unsigned long long>(value));
  return digits.data();
}

std::uint64_t fnv1a(std::string_view text) {
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const char letter : text) {
    hash = (hash ^ static_cast<unsigned char>(letter)) * 0x100000001b3;
  }
  return hash;
}

/// An entry is this, the choice, and a newline that shows it to be whole.
std::string entry_head(const std::string& key) {
  return concat(kFormatLine, "key: ", key, "\nchoice: ");
}

/// The format is hashed too, so that versions which share a directory never meet in one file.
std::string entry_path(const std::string& directory, const std::string& key) {
  const std::string operation = key.substr(0, key.find(' '));
  return concat(directory, "/", operation, "-", hex(fnv1a(concat(kFormatLine, key))), ".kops");
}

/// Empty when the file cannot be read, or is too long to be an entry.
std::string read_small_file(const std::string& path) {
  // O_NONBLOCK: a FIFO under an entry's name must not hang the call.
  const int file = ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file < 0) return {};
  std::array<char, kMaxEntryBytes + 1> buffer{};
  const ssize_t size = ::read(file, buffer.data(), buffer.size());
  ::close(file);
  if (size <= 0 || static_cast<std::size_t>(size) > kMaxEntryBytes) return {};
  return {buffer.data(), static_cast<std::size_t>(size)};
}

/// A process id would not do: hosts and containers share directories. Should the system refuse
/// random bytes, the time serves.
std::uint64_t unique_number() {
  std::uint64_t number = std::chrono::system_clock::now().time_since_epoch().count();
  [[maybe_unused]] const ssize_t size = getrandom(&number, sizeof(number), GRND_NONBLOCK);
  return number;
}

/// A file beside an entry's, which no reader looks at and which ends with this object.
/// After a failure, errno says why.
class Draft {
 public:
  explicit Draft(const std::string& entry)
      : path_(concat(entry, ".", hex(unique_number()), ".tmp")) {}
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft() {
    if (created_) ::unlink(path_.c_str());
  }

  bool write(std::string_view text) {
    const int file = ::open(path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    created_ = file >= 0;
    if (!created_) return false;
    // Only the write after a short one tells that the disk is full.
    while (!text.empty()) {
      const ssize_t size = ::write(file, text.data(), text.size());
      if (size <= 0) break;
      text.remove_prefix(size);
    }
    return ::close(file) == 0 && text.empty();
  }

  [[nodiscard]] const char* path() const { return path_.c_str(); }

 private:
  std::string path_;
  bool created_ = false;
};

}  // namespace

std::optional<std::string> read_entry(const std::string& directory, const std::string& key) {
  std::string text = read_small_file(entry_path(directory, key));
  std::erase(text, '\r');  // a cache that was checked out on Windows
  const std::string head = entry_head(key);
  if (!text.starts_with(head) || !text.ends_with('\n')) return std::nullopt;

  std::string choice = text.substr(head.size(), text.size() - head.size() - 1);
  if (choice.empty() || choice.find_first_of(" \n") != std::string::npos) return std::nullopt;
  return choice;
}

void write_entry(const std::string& directory, const std::string& key, const std::string& choice,
                 const std::optional<std::string>& stale) {
  std::error_code ignored;
  std::filesystem::create_directories(directory, ignored);

  const std::string path = entry_path(directory, key);
  Draft draft(path);

  // link() never replaces, so the first writer wins. rename() serves when what is there is useless,
  // and on file systems without links.
  bool stored = draft.write(concat(entry_head(key), choice, "\n"));
  if (stored && ::link(draft.path(), path.c_str()) != 0) {
    const std::optional<std::string> existing = read_entry(directory, key);
    if (!existing || existing == stale) stored = ::rename(draft.path(), path.c_str()) == 0;
  }
  if (!stored) log_line("cannot write ", path, ": ", std::generic_category().message(errno));
}

}  // namespace kops::tune
