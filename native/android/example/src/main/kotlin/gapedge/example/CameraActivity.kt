package gapedge.example

import android.Manifest
import android.os.Bundle
import android.os.SystemClock
import android.widget.FrameLayout
import android.widget.TextView
import androidx.activity.ComponentActivity
import androidx.activity.result.contract.ActivityResultContracts.RequestPermission
import androidx.camera.core.ImageProxy
import androidx.camera.view.LifecycleCameraController
import androidx.camera.view.PreviewView
import gapedge.GapEdgeException
import gapedge.Image
import gapedge.PixelFormat
import gapedge.Plane
import java.util.concurrent.Executors

/** Labels what the camera sees, and keeps a frame every five seconds to adapt on. */
class CameraActivity : ComponentActivity() {
    private val analyzing = Executors.newSingleThreadExecutor()
    private var lastAdded = 0L

    override fun onCreate(savedInstanceState: Bundle?) {
        super.onCreate(savedInstanceState)
        val camera = LifecycleCameraController(this)
        val caption = TextView(this).apply { textSize = 24f }
        val screen = FrameLayout(this).apply { fitsSystemWindows = true }
        screen.addView(PreviewView(this).apply { controller = camera })
        screen.addView(caption)
        setContentView(screen)

        camera.setImageAnalysisAnalyzer(analyzing) { frame ->
            val text = frame.use(::describe)
            caption.post { caption.text = text }
        }
        registerForActivityResult(RequestPermission()) { granted -> if (granted) camera.bindToLifecycle(this) }
            .launch(Manifest.permission.CAMERA)
    }

    private fun describe(frame: ImageProxy): String =
        try {
            val app = application as App
            val planes = frame.planes.map { Plane(it.buffer, it.rowStride, it.pixelStride) }
            val rotation = frame.imageInfo.rotationDegrees
            val image = Image(PixelFormat.I420, frame.width, frame.height, planes, rotation, fullRange = true)
            if (SystemClock.elapsedRealtime() - lastAdded > 5000) {
                lastAdded = SystemClock.elapsedRealtime()
                app.classifier.refresh()
                app.adaptation.add(image)
            }
            with(app.classifier.predict(image)) { "%s, %.0f%%".format(label, 100 * confidence) }
        } catch (error: GapEdgeException) {
            error.message.orEmpty()
        }

    override fun onDestroy() {
        super.onDestroy()
        analyzing.shutdown()
    }
}
