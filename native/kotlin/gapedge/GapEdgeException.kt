package gapedge

/** Its message gives the cause and the remedy. */
class GapEdgeException(
    val code: Code,
    message: String,
) : RuntimeException(message) {
    /** As in gap_edge.h. */
    enum class Code { INPUT, PHOTO, BUNDLE, STORAGE, BUSY, TOO_FEW, MEMORY }
}
