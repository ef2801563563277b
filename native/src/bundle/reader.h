// Opens a bundle, which may be damaged or hostile, and reads from it on demand.
#pragma once

#include <mutex>

#include "bundle/manifest.h"
#include "storage.h"

struct zip;

namespace gap_edge {

// The file stays open, so replacing it during a run cannot mix two bundles. Any thread may read.
class Bundle {
public:
    explicit Bundle(const fs::path& path);

    // A fresh copy, as shipped.
    Tensor tensor(const std::string& name) const;
    // A loadable ONNX model. Its constants come from `tensors`, or else as shipped.
    void write_graph(const std::string& name, const Tensors& tensors, const Sink& sink) const;
    std::string graph(const std::string& name) const;
    // The constants of the model that are not the prefix's.
    Names learned() const;

    Manifest manifest;
    std::string sha256;  // Its identity, which a fleet's bundle takes from its origin
    std::string file_sha256;

private:
    struct Member {
        uint64_t index, size;
    };
    struct Discard {
        void operator()(zip* archive) const;
    };

    void open(File file);
    void check_members() const;
    void read(const std::string& member, const Sink& sink) const;
    std::string read(const std::string& member) const;

    std::unique_ptr<zip, Discard> zip_;
    std::map<std::string, Member> members_;
    mutable std::mutex reading_;
};

}  // namespace gap_edge
