package gapedge.example

import android.app.Application
import android.content.Context
import android.system.Os
import androidx.work.Constraints
import androidx.work.ExistingPeriodicWorkPolicy
import androidx.work.PeriodicWorkRequestBuilder
import androidx.work.WorkManager
import gapedge.Adaptation
import gapedge.Classifier
import java.io.File
import java.util.concurrent.TimeUnit

/** The camera and the nightly job share one adaptation. Put model.gap in src/main/assets. */
class App : Application() {
    val adaptation by lazy {
        Adaptation(bundle(), noBackupFilesDir.resolve("adapted"), noBackupFilesDir.resolve("frames"))
    }
    val classifier by lazy { Classifier(adaptation.out, threads = 1) }

    override fun attachBaseContext(base: Context) {
        // This runs before any library's content provider, and so before ONNX Runtime can start.
        Os.setenv("ORT_DISABLE_TELEMETRY", "1", true)
        super.attachBaseContext(base)
    }

    override fun onCreate() {
        super.onCreate()
        val charging = Constraints(requiresCharging = true, requiresStorageNotLow = true)
        val daily = PeriodicWorkRequestBuilder<AdaptWorker>(1, TimeUnit.DAYS).setConstraints(charging).build()
        WorkManager.getInstance(this).enqueueUniquePeriodicWork("adapt", ExistingPeriodicWorkPolicy.KEEP, daily)
    }

    /** An asset is no file, so it is copied out after each update of the app. */
    private fun bundle(): File {
        val bundle = codeCacheDir.resolve("model.gap") // Android empties this folder at updates.
        if (!bundle.exists()) {
            val partial = codeCacheDir.resolve("model.gap.partial")
            partial.outputStream().use { file ->
                assets.open("model.gap").use { it.copyTo(file) }
                file.fd.sync()
            }
            check(partial.renameTo(bundle))
        }
        return bundle
    }
}
