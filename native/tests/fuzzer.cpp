// libFuzzer's target for the bundle reader. Checksums would stop nearly every mutation at the door,
// so an input that is no zip file is a manifest and a graph, which are zipped with the right ones.
#include <sys/mman.h>
#include <unistd.h>
#include <zip.h>

#include "bundle/wire.h"
#include "errors.h"
#include "runtime/folder/model_file.h"

namespace gap_edge {
namespace {

constexpr std::string_view kChecksum = "<checksum>";
constexpr size_t kSmall = 1 << 20;

std::string zipped(std::string_view input) {
    const size_t end = std::min(input.find('\0'), input.size());
    const std::string_view graph = input.substr(std::min(end + 1, input.size()));
    std::string manifest(input.substr(0, end));
    for (size_t at; (at = manifest.find(kChecksum)) != std::string::npos;) {
        manifest.replace(at, kChecksum.size(), sha256_of(graph));
    }
    zip_source_t* file = zip_source_buffer_create(nullptr, 0, 0, nullptr);
    zip_t* archive = zip_open_from_source(file, ZIP_TRUNCATE, nullptr);
    zip_source_keep(file);
    for (const auto& [name, bytes] :
         {std::pair("manifest.json", std::string_view(manifest)), std::pair("graph", graph)}) {
        zip_source_t* member = zip_source_buffer(archive, bytes.data(), bytes.size(), 0);
        zip_set_file_compression(archive, zip_file_add(archive, name, member, 0), ZIP_CM_STORE, 0);
    }
    zip_close(archive);
    std::string bytes(manifest.size() + graph.size() + 1000, '\0');
    zip_source_open(file);
    bytes.resize(zip_source_read(file, bytes.data(), bytes.size()));
    zip_source_close(file);
    zip_source_free(file);
    return bytes;
}

void read_all_of(const Bundle& bundle) {
    size_t total = 0;
    for (const auto& each : bundle.manifest.tensors) total += each.second.nbytes();
    if (total > kSmall) return;  // Gigabytes of zeros are within the format's limits.
    for (const auto& each : bundle.manifest.tensors) bundle.tensor(each.first).is_finite();
    for (const auto& each : bundle.manifest.graphs) bundle.graph(each.first);
    const std::string model = joined(wire::sealed(model_parts(bundle, nullptr)));
    if (!wire::unsealed(model)) __builtin_trap();
    wire::read_metadata(model);
    read_weights(model, bundle);

    const Preprocessing& steps = bundle.manifest.preprocessing;
    const uint8_t pixels[5 * 3] = {255, 0, 255};
    if (steps.size.height * steps.size.width > 1000) return;
    steps.apply(Pixels({GAP_EDGE_GREY, 5, 3, {{pixels, sizeof pixels, 0, 0}}, 90, false, false}));
}

}  // namespace
}  // namespace gap_edge

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
    using namespace gap_edge;
    static const int file = memfd_create("bundle", 0);
    const std::string_view input(data, size);
    const std::string bytes = input.substr(0, 2) == "PK" ? std::string(input) : zipped(input);
    if (ftruncate(file, 0) || pwrite(file, bytes.data(), bytes.size(), 0) < 0) __builtin_trap();
    try {
        read_all_of(Bundle("/proc/self/fd/" + std::to_string(file)));
    } catch (const Error&) {  // A refusal is the right answer. Any other exception is a find.
    } catch (const Flaw&) {
    }
    return 0;
}
