#include "runtime/workspace.h"

#include "runtime/folder/output.h"

namespace gap_edge {
namespace {

constexpr size_t kMostCheckPhotos = 2000, kLongestName = 1024;

fs::path made_output(const fs::path& out) {
    make_output_folder(out);
    return fs::canonical(out);
}

// Filed under the way to the adapted folder, since a phone moves all of an app's files at updates.
fs::path made_own(const fs::path& frames, const fs::path& out) {
    make_private(frames);
    const fs::path root = fs::canonical(frames);
    fs::path own = root / "gap-edge-native-1" / digest(out.lexically_relative(root).string());
    make_private(own);
    return own;
}

// The same for two bundles only if they turn every photo into the same activation, but for
// rounding. Frames are filed under it, so a bundle's must never change.
std::string prefix_key(const Manifest& manifest) {
    std::string text;
    for (const std::string& checksum : manifest.unrounded) text += checksum + ",";
    const Preprocessing& steps = manifest.preprocessing;
    Shape numbers = {steps.size.height,   steps.size.width,
                     steps.frame.height,  steps.frame.width,
                     int(steps.fit),      int(steps.interpolation),
                     int(steps.channels), int(manifest.activation.dtype)};
    numbers.insert(numbers.end(), manifest.activation.shape.begin(),
                   manifest.activation.shape.end());
    for (const int64_t number : numbers) text += "," + std::to_string(number);
    for (const std::vector<float>& values : {steps.mean, steps.std}) {
        text += Tensor::of(DType::float32, {int64_t(values.size())}, values).bytes();
    }
    return digest(text);
}

// Loading holds several copies of a graph's weights, so it goes by pieces, the largest first.
std::vector<Session> open_prefix(const Bundle& bundle) {
    Names names;
    const auto next = [&] { return "prefix." + std::to_string(names.size() + 1); };
    while (bundle.manifest.graphs.count(next())) names.push_back(next());
    if (names.empty()) names = {"prefix"};
    std::vector<Session> pieces;
    for (auto name = names.rbegin(); name != names.rend(); ++name) {
        pieces.emplace(pieces.begin(), "the graph " + in_quotes(*name), bundle.graph(*name), 1,
                       true);
    }
    return pieces;
}

}  // namespace

Workspace::Workspace(const fs::path& bundle_path, const fs::path& out_path,
                     const fs::path& frames_path, const gap_edge_settings& settings)
    : bundle(bundle_path),
      plan(bundle.manifest, settings),
      out(made_output(out_path)),
      own(made_own(frames_path, out)),
      lock_(lock(own / ".lock", kPrivate,
                 "Another handle has the frames of " + out.string() +
                     ". Share that handle, or close it first.")),
      frames(own, prefix_key(bundle.manifest), plan.max_images) {
    if (last_good(out)) return;
    const std::string warning = OutputFolder(out).repair(bundle).warning;
    if (!warning.empty()) notes.push_back(warning);
}

void Workspace::add(const Pixels& pixels, const std::string& label, const std::string& name) {
    const Names& classes = bundle.manifest.classes;
    require_input(name.size() <= kLongestName, "Give the frame a name of at most 1,024 bytes.");
    Frame frame{"", name, "", 0};
    if (!label.empty()) {
        require_input(plan.method.takes_labels,
                      "This bundle's method " + in_quotes(plan.name) +
                          " takes no labels. Use \"auto\", from a bundle that this version of "
                          "gap-edge exported.");
        const size_t index = label_of(label, classes);
        frame.label = index < classes.size() ? classes[index] : kOther;
    }
    const Tensor image = bundle.manifest.preprocessing.apply(pixels);
    // A dead lens gives frames of one colour, all alike. Each counts, or no run would see them.
    const bool counts_again = label.empty() && pixels.is_flat();
    frame.key = !counts_again ? digest(image.bytes()) : name.empty() ? random_name() : digest(name);
    frames.add(frame, [&] { return encode(image); });
}

void Workspace::add_check(const Pixels& pixels, const std::string& label) {
    const size_t index = label_of(label, bundle.manifest.classes);
    require_input(plan.method.takes_check,
                  "The method " + in_quotes(plan.name) + " takes no check photos. Use \"auto\".");
    require_input(index < bundle.manifest.classes.size() || plan.method.revision > 1,
                  "This bundle cannot be judged on photos of no class. Export it again.");
    const Tensor image = bundle.manifest.preprocessing.apply(pixels);
    CheckPhoto photo{int64_t(index), std::make_shared<std::string>(encode(image)), "", false};
    if (index < bundle.manifest.classes.size()) score_rival(pixels, photo);
    const std::string key = digest(image.bytes());
    const std::lock_guard alone(guard_);
    require_input(check_.size() < kMostCheckPhotos || check_.count(key),
                  "Give at most 2,000 check photos. A few for each class are enough.");
    check_[key] = photo;
}

CheckSet Workspace::check() const {
    const std::lock_guard alone(guard_);
    return check_;
}

void Workspace::release() {
    const std::scoped_lock alone(guard_, scoring_);
    prefix_.clear();
    rival_.reset();
    rival_stamp_.clear();
    trim_heap();
}

std::string Workspace::encode(const Tensor& image) {
    std::unique_lock alone(guard_);
    if (prefix_.empty()) prefix_ = open_prefix(bundle);
    const std::vector<Session> pieces = prefix_;
    alone.unlock();
    Tensor values = image;
    for (const Session& piece : pieces) {
        const Tensors outputs = piece.run({{"images", values}});
        values = named(outputs, "activations", "output");
    }
    require(bundle.manifest.activation.times(1) == values,
            "its prefix is not as its manifest says");
    if (!values.is_finite()) {
        throw Error(GAP_EDGE_ERROR_PHOTO,
                    "The model's frozen layers overflow on this image. Leave it out.");
    }
    return std::string(values.bytes());
}

// Only now are the pixels at hand, which another bundle's model needs.
void Workspace::score_rival(const Pixels& pixels, CheckPhoto& photo) {
    const std::lock_guard alone(scoring_);
    try {
        if (const std::string stamp = stamp_of(out / files::kModel) + "."; stamp != rival_stamp_) {
            rival_.reset();
            const std::optional<Model> in_use = last_good(out);
            rival_stamp_ = stamp;
            if (in_use && in_use->bundle_sha256 != bundle.sha256) {
                rival_sha256_ = in_use->sha256;
                rival_.emplace(out, 1);
            }
        }
        if (!rival_) return;
        const Prediction guess = rival_->predict(pixels);
        photo.rival = rival_sha256_;
        photo.rival_right = loose_name(guess.classes->names[guess.best]) ==
                            loose_name(bundle.manifest.classes[photo.label]);
    } catch (const Error& error) {
        // A model that no longer runs holds no update back.
        if (error.code != GAP_EDGE_ERROR_BUNDLE) throw;
    }
}

}  // namespace gap_edge
