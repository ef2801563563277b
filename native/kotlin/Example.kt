// The Kotlin wrapper on a desktop JVM: ExampleKt model.gap WORK PHOTOS
import gapedge.Adaptation
import gapedge.Classifier
import gapedge.GapEdgeException
import gapedge.Image
import gapedge.Outcome
import gapedge.PixelFormat
import gapedge.Plane
import gapedge.Settings
import java.io.File
import java.nio.ByteBuffer
import java.nio.ByteOrder
import java.util.concurrent.CancellationException
import javax.imageio.ImageIO
import kotlin.concurrent.thread

fun read(file: File): Image =
    with(ImageIO.read(file)) {
        val pixels = ByteBuffer.allocateDirect(4 * width * height).order(ByteOrder.LITTLE_ENDIAN)
        pixels.asIntBuffer().put(getRGB(0, 0, width, height, null, 0, width))
        Image(PixelFormat.BGRA, width, height, listOf(Plane(pixels)))
    }

fun main(args: Array<String>) {
    val (bundle, work, folder) = args.map(::File)
    val photos = folder.listFiles()!!.sorted().map(::read)
    Adaptation(bundle, work.resolve("adapted"), work.resolve("frames"), Settings(threads = 1)).use { adaptation ->
        Classifier(adaptation.out, threads = 1).use { classifier ->
            try {
                adaptation.run()
            } catch (error: GapEdgeException) {
                println("${error.code}: ${error.message}")
            }
            photos.forEach { adaptation.add(it) }
            adapt(adaptation) { classifier.predict(photos[0]) }

            fun labels() = photos.map { classifier.predict(it).label }
            val shipped = labels()
            check(classifier.refresh())
            println("${shipped.zip(labels()).count { (old, new) -> old != new }} labels changed.")
            adaptation.rollback()
            check(classifier.refresh() && labels() == shipped)
            adaptation.release()
            println("Rolled back.")
        }
    }
}

fun adapt(
    adaptation: Adaptation,
    meanwhile: () -> Unit,
) {
    try {
        adaptation.run { if (it.fraction > 0.1) throw CancellationException() else true }
    } catch (_: CancellationException) {
        println("Cancelled, with ${adaptation.info.images} frames.")
    }
    do {
        val camera = thread(block = meanwhile)
        val record = adaptation.run(maxSeconds = 1.0)
        camera.join()
        println("${record.outcome}: ${record.reason}")
    } while (record.outcome == Outcome.PAUSED)
}
