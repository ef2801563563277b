package gapedge

import java.io.File

/**
 * @property known how likely the photo is to show any class, or null if the model is too old to say
 * @property warning says that model.onnx is damaged, and what stands in for it
 */
data class Prediction(
    val label: String,
    val confidence: Float,
    val known: Float?,
    val probabilities: Map<String, Float>,
    val warning: String?,
)

/**
 * Predicts from any thread, also while a run is adapting the same folder.
 *
 * @param model an adapted folder, its model.onnx, or a bundle
 * @param threads 0 for all cores
 */
class Classifier(
    model: File,
    threads: Int = 0,
) : AutoCloseable {
    private val handle = Handle(Native.openClassifier(utf8(model.path), threads), Native::closeClassifier)

    fun predict(image: Image): Prediction = handle.with { Native.predict(it, image.buffers(), image.numbers()) }

    /** Switches to the model now on disk, and says whether that is another. */
    fun refresh(): Boolean = handle.with(Native::refresh)

    override fun close() = handle.close()
}
