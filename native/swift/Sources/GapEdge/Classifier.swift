import CGapEdge
import Foundation

public struct Prediction: Sendable {
    public let label: String
    public let confidence: Float
    /// How likely the photo is to show any class, or nil if the model is too old to say.
    public let known: Float?
    public let classes: [String]
    public let probabilities: [Float]
    /// Says that model.onnx is damaged, and what stands in for it.
    public let warning: String?
}

/// Predicts from any thread, also while a run is adapting the same folder.
public final class Classifier: @unchecked Sendable {
    private var handle: OpaquePointer?

    /// `model` is an adapted folder, its model.onnx, or a bundle. `threads` is 0 for all cores.
    public init(model: URL, threads: Int = 0) throws {
        try check(gap_edge_classifier_open(model.path, Int32(clamping: threads), &handle))
    }

    deinit { gap_edge_classifier_close(handle) }

    public func predict(_ image: Image) throws -> Prediction {
        var made = gap_edge_prediction()
        try check(gap_edge_predict(handle, [image.raw], &made))
        return Prediction(
            label: String(cString: made.label), confidence: made.confidence,
            known: made.known < 0 ? nil : made.known,
            classes: strings(made.classes, count: made.class_count),
            probabilities: Array(
                UnsafeBufferPointer(start: made.probabilities, count: made.class_count)),
            warning: made.warning.map { String(cString: $0) })
    }

    /// Switches to the model now on disk, and says whether that is another.
    @discardableResult
    public func refresh() throws -> Bool {
        var changed = false
        try check(gap_edge_classifier_refresh(handle, &changed))
        return changed
    }
}
