// Checksums, writes that a crash cannot leave half done, and locks.
#pragma once

#include <openssl/sha.h>

#include <cstdio>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace gap_edge {

namespace fs = std::filesystem;

// A file's bytes come in parts, so that a model is never in memory as a whole just to be written.
using Sink = std::function<void(std::string_view)>;
using Content = std::function<void(const Sink&)>;

Content content_of(std::string bytes);
// Without `room` for all of it, growing holds the bytes twice.
std::string joined(const Content& content, size_t room = 0);

class Sha256 {
public:
    Sha256() { SHA256_Init(&state_); }
    void update(std::string_view part) { SHA256_Update(&state_, part.data(), part.size()); }
    std::string hex() const;

private:
    SHA256_CTX state_;
};

std::string sha256_of(std::string_view bytes);
std::string sha256_of(const Content& content);
// Short enough for a file's name.
std::string digest(std::string_view bytes);
std::string random_name();

struct CloseFile {
    void operator()(std::FILE* file) const { std::fclose(file); }
};
using File = std::unique_ptr<std::FILE, CloseFile>;

// These give nothing for a file that is missing, or that the flash has lost. Any other failure may
// pass, as when a phone is locked, so it throws: the file must not be taken for damaged.
File open_to_read(const fs::path& path);
bool read_parts(std::FILE* file, const Sink& sink);
std::optional<std::string> read_file(const fs::path& path);

// Changes whenever the file is replaced.
std::string stamp_of(const fs::path& path);

constexpr const char* kPartial = ".partial";
constexpr int kPrivate = 0600, kShared = 0666;

// The file is whole and on disk when this returns, or else it is gone.
void write_file(const fs::path& path, const Content& content, int mode);
// As that, for a private file that may already be there.
void replace_file(const fs::path& path, const Content& content);
// Puts a folder's renames on disk, so that a power cut cannot reorder them with later ones.
void sync_folder(const fs::path& folder);
void make_private(const fs::path& folder);

// Holds a lock file against other threads and processes. The system lets go if this one dies.
File lock(const fs::path& path, int mode, const std::string& if_busy);

}  // namespace gap_edge
