#include "bundle/reader.h"

#include <zip.h>

#include <algorithm>
#include <tuple>

#include "bundle/wire.h"
#include "errors.h"

namespace gap_edge {
namespace {

constexpr const char* kManifest = "manifest.json";
constexpr uint64_t kMostManifestBytes = 16 << 20;

}  // namespace

void Bundle::Discard::operator()(zip* archive) const { zip_discard(archive); }

Bundle::Bundle(const fs::path& path) {
    File file = fs::is_regular_file(path) ? open_to_read(path) : nullptr;
    if (!file) {
        throw Error(GAP_EDGE_ERROR_INPUT, "There is no bundle at " + path.string() +
                                              ". Make one with `gap-edge export`.");
    }
    try {
        open(std::move(file));
        std::map<std::string, uint64_t> sizes;
        for (const auto& [name, member] : members_) sizes[name] = member.size;
        require(named(sizes, kManifest, "member") <= kMostManifestBytes,
                "its manifest is over 16 MiB");
        sizes.erase(kManifest);
        manifest = read_manifest(read(kManifest), sizes);
        check_members();
    } catch (const Flaw& flaw) {
        throw Error(GAP_EDGE_ERROR_BUNDLE,
                    path.string() + " is not a usable gap-edge bundle: " + flaw.what() +
                        ". Copy it again, or make one with `gap-edge export`.");
    }
    sha256 = manifest.origin.empty() ? file_sha256 : manifest.origin;
}

void Bundle::open(File file) {
    file_sha256 = sha256_of(
        [&](const Sink& sink) { require(read_parts(file.get(), sink), "it cannot be read"); });
    require(std::fseek(file.get(), 0, SEEK_SET) == 0, "it cannot be read");
    zip_source_t* source = zip_source_filep_create(file.get(), 0, -1, nullptr);
    require(source, "it cannot be read");
    std::ignore = file.release();  // The source closes it.
    zip_.reset(zip_open_from_source(source, ZIP_RDONLY, nullptr));
    if (!zip_) zip_source_free(source);
    require(zip_ != nullptr, "it is not a whole zip file");

    uint64_t total = 0;
    for (uint64_t index = zip_get_num_entries(zip_.get(), 0); index--;) {
        zip_stat_t entry;
        require(zip_stat_index(zip_.get(), index, ZIP_FL_ENC_RAW, &entry) == 0 && entry.name,
                "a member is damaged");
        require(entry.comp_method == ZIP_CM_STORE || entry.comp_method == ZIP_CM_DEFLATE,
                "a member is neither stored nor deflated");
        require(entry.size <= kMostBytes && (total += entry.size) <= kMostBytes,
                "it unpacks to over 2 GiB");
        require(members_.insert({entry.name, {index, entry.size}}).second,
                "two of its members have one name");
    }
}

void Bundle::check_members() const {
    for (const auto& listed : manifest.members) {
        if (sha256_of([&](const Sink& sink) { read(listed.first, sink); }) != listed.second) {
            throw Flaw("the member " + in_quotes(listed.first) + " does not match its checksum");
        }
    }
    std::set<std::string> models;
    for (const auto& each : manifest.graphs) models.insert(each.second.member);
    for (const std::string& member : models) wire::require_self_contained(read(member));
}

void Bundle::read(const std::string& member, const Sink& sink) const {
    const std::lock_guard alone(reading_);
    const Member& entry = named(members_, member, "member");
    const std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> file(
        zip_fopen_index(zip_.get(), entry.index, 0), zip_fclose);
    require(file != nullptr, "a member is damaged");
    char part[16384];
    uint64_t left = entry.size;
    // Only the read that finds the end checks the member's CRC.
    while (const int64_t size = zip_fread(file.get(), part, sizeof part)) {
        require(size > 0 && static_cast<uint64_t>(size) <= left, "a member is damaged");
        sink({part, static_cast<size_t>(size)});
        left -= size;
    }
    require(left == 0, "a member is cut short");
}

std::string Bundle::read(const std::string& member) const {
    return joined([&](const Sink& sink) { read(member, sink); });
}

Tensor Bundle::tensor(const std::string& name) const {
    const Shipped& shipped = named(manifest.tensors, name, "tensor");
    Tensor values(shipped);
    char* next = values.data();
    if (!shipped.member.empty()) {
        read(shipped.member,
             [&](std::string_view part) { next = std::copy(part.begin(), part.end(), next); });
    }
    return values;
}

void Bundle::write_graph(const std::string& name, const Tensors& tensors, const Sink& sink) const {
    const Graph& described = manifest.graphs.at(name);
    sink(read(described.member));
    for (const std::string& constant : described.constants) {
        const auto found = tensors.find(constant);
        wire::initializer(constant, found == tensors.end() ? tensor(constant) : found->second,
                          sink);
    }
}

std::string Bundle::graph(const std::string& name) const {
    const Graph& described = manifest.graphs.at(name);
    size_t room = members_.at(described.member).size;
    for (const std::string& constant : described.constants) {
        room += manifest.tensors.at(constant).nbytes() + constant.size() + 100;
    }
    return joined([&](const Sink& sink) { write_graph(name, {}, sink); }, room);
}

Names Bundle::learned() const {
    const Names& constants = manifest.graphs.at("prefix").constants;
    const std::set<std::string> frozen(constants.begin(), constants.end());
    Names names;
    for (const std::string& name : manifest.graphs.at("model").constants) {
        if (!frozen.count(name)) names.push_back(name);
    }
    return names;
}

}  // namespace gap_edge
