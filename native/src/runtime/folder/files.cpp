#include "runtime/folder/files.h"

namespace gap_edge::files {
namespace {

constexpr const char* kCommitted = ".next";
constexpr const char* kStaged = ".next.partial";

}  // namespace

void commit(const fs::path& folder, const Changes& changes) {
    const fs::path staged = folder / kStaged;
    try {
        fs::create_directory(staged);
        for (const auto& [name, content] : changes) {
            const bool tells_of_photos = name == kPredictions || name == kContribution;
            write_file(staged / name, content, tells_of_photos ? kPrivate : kShared);
        }
        sync_folder(staged);
        fs::rename(staged, folder / kCommitted);
    } catch (...) {
        std::error_code ignored;
        fs::remove_all(staged, ignored);
        throw;
    }
    sync_folder(folder);
    settle(folder);
}

void settle(const fs::path& folder) {
    const fs::path committed = folder / kCommitted;
    fs::remove_all(folder / kStaged);
    if (!fs::exists(committed)) return;
    for (const char* name :
         {kRetired, kSpare, kModel, kPrevious, kRecord, kPredictions, kContribution, kHistory}) {
        if (!fs::exists(committed / name)) continue;
        if (fs::is_empty(committed / name)) {
            fs::remove(folder / name);
        } else {
            fs::rename(committed / name, folder / name);
        }
    }
    sync_folder(folder);
    fs::remove_all(committed);
}

}  // namespace gap_edge::files
