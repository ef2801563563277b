#include "interpreter/session.h"

#include <onnxruntime_c_api.h>

#include <cstdlib>
#include <thread>
#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "errors.h"

namespace gap_edge {
namespace {

// ONNX Runtime 1.20 is the first with all of opset 21. Later ones still offer its API.
constexpr uint32_t kApiVersion = 20;
constexpr const char* kTelemetry = "ORT_DISABLE_TELEMETRY";
constexpr std::string_view kOutput = "out/";

bool wants_telemetry() {
    const char* value = std::getenv(kTelemetry);
    return value && std::string_view(value) == "0";
}

// As the library loads, since setenv is unsafe once other threads read the environment.
__attribute__((constructor)) void disable_telemetry() {
    if (!wants_telemetry()) setenv(kTelemetry, "1", 1);
}

const OrtApi& ort() {
    static const OrtApi* const api = OrtGetApiBase()->GetApi(kApiVersion);
    if (!api) throw Error(GAP_EDGE_ERROR_BUNDLE, "ONNX Runtime is too old. Link 1.20 or newer.");
    return *api;
}

// Throws what a call of ONNX Runtime's has returned.
struct Check {
    const std::string& name;

    void operator()(OrtStatus* status) const {
        if (!status) return;
        const std::shared_ptr<OrtStatus> owned(status, ort().ReleaseStatus);
        throw Error(GAP_EDGE_ERROR_BUNDLE,
                    std::string("ONNX Runtime ") + OrtGetApiBase()->GetVersionString() +
                        " cannot run " + name + ": " + ort().GetErrorMessage(status) +
                        ". If the device has memory to spare, link a newer, full build of ONNX "
                        "Runtime, or export the bundle again.");
    }
};

// It is never freed, since an app's threads may outlive the destructors of statics.
OrtEnv* environment(const Check& check) {
    static OrtEnv* const shared = [&] {
        OrtEnv* made;
        check(ort().CreateEnv(ORT_LOGGING_LEVEL_FATAL, "gap-edge", &made));
        if (!wants_telemetry()) check(ort().DisableTelemetryEvents(made));
        return made;
    }();
    return shared;
}

OrtAllocator* allocator(const Check& check) {
    OrtAllocator* shared;
    check(ort().GetAllocatorWithDefaultOptions(&shared));
    return shared;
}

struct Values : std::vector<OrtValue*> {
    const OrtApi& api = ort();

    ~Values() {
        for (OrtValue* value : *this) api.ReleaseValue(value);
    }

    void add_view(const Tensor& tensor, const Check& check) {
        const OrtMemoryInfo* memory;
        check(ort().AllocatorGetInfo(allocator(check), &memory));
        check(ort().CreateTensorWithDataAsOrtValue(
            memory, tensor.data(), tensor.bytes().size(), tensor.shape.data(), tensor.shape.size(),
            ONNXTensorElementDataType(tensor.dtype), &emplace_back()));
    }
};

Tensor copy_of(OrtValue* value, const Check& check) {
    OrtTensorTypeAndShapeInfo* info;
    check(ort().GetTensorTypeAndShape(value, &info));
    const std::shared_ptr<OrtTensorTypeAndShapeInfo> owned(info,
                                                           ort().ReleaseTensorTypeAndShapeInfo);
    ONNXTensorElementDataType dtype;
    size_t rank;
    void* data;
    check(ort().GetTensorElementType(info, &dtype));
    check(ort().GetDimensionsCount(info, &rank));
    Layout layout{DType(dtype), Shape(rank)};
    check(ort().GetDimensions(info, layout.shape.data(), rank));
    check(ort().GetTensorMutableData(value, &data));
    return {layout, {static_cast<const char*>(data), layout.nbytes()}};
}

std::string without_prefix(const std::string& output) {
    return output.substr(output.compare(0, kOutput.size(), kOutput) ? 0 : kOutput.size());
}

}  // namespace

void trim_heap() {
#ifdef __GLIBC__
    malloc_trim(0);
#endif
}

Session::Session(std::string name, Source model, int threads, bool arena) : name_(std::move(name)) {
    const Check check{name_};
    OrtEnv* const shared = environment(check);
    OrtSessionOptions* options;
    check(ort().CreateSessionOptions(&options));
    const std::shared_ptr<OrtSessionOptions> owned(options, ort().ReleaseSessionOptions);
    check(ort().SetIntraOpNumThreads(options,
                                     threads ? threads : std::thread::hardware_concurrency()));
    check(ort().SetSessionLogSeverityLevel(options, ORT_LOGGING_LEVEL_FATAL));
    check(ort().DisableMemPattern(options));
    if (!arena) check(ort().DisableCpuMemArena(options));
    // Each session has its own threads, which must not spin while another one works.
    check(ort().AddSessionConfigEntry(options, "session.force_spinning_stop", "1"));
    // The bytes were checked as ONNX, so they must not be taken for ONNX Runtime's own format.
    check(ort().AddSessionConfigEntry(options, "session.load_model_format", "ONNX"));

    OrtSession* session;
    if (std::string* bytes = std::get_if<std::string>(&model)) {
        check(
            ort().CreateSessionFromArray(shared, bytes->data(), bytes->size(), options, &session));
        std::string().swap(*bytes);
    } else {
        const auto& path = std::get<std::filesystem::path>(model);
        check(ort().CreateSession(shared, path.c_str(), options, &session));
    }
    session_.reset(session, ort().ReleaseSession);
    trim_heap();

    size_t count;
    check(ort().SessionGetOutputCount(session, &count));
    for (size_t index = 0; index < count; index++) {
        char* output;
        check(ort().SessionGetOutputName(session, index, allocator(check), &output));
        outputs_.emplace_back(output);
        check(ort().AllocatorFree(allocator(check), output));
    }
}

Tensors Session::run(const Tensors& inputs, const std::set<std::string>& in_place) const {
    const Check check{name_};
    std::vector<const char*> input_names, output_names;
    Values given, made;
    for (const auto& [name, tensor] : inputs) {
        input_names.push_back(name.c_str());
        given.add_view(tensor, check);
    }
    for (const std::string& output : outputs_) {
        const std::string name = without_prefix(output);
        output_names.push_back(output.c_str());
        if (in_place.count(name)) {
            made.add_view(named(inputs, name, "input"), check);
        } else {
            made.push_back(nullptr);
        }
    }
    check(ort().Run(session_.get(), nullptr, input_names.data(), given.data(), given.size(),
                    output_names.data(), made.size(), made.data()));
    Tensors outputs;
    for (size_t index = 0; index < made.size(); index++) {
        const std::string name = without_prefix(outputs_[index]);
        outputs[name] = in_place.count(name) ? inputs.at(name) : copy_of(made[index], check);
    }
    return outputs;
}

}  // namespace gap_edge
