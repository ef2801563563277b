package gapedge.example

import android.content.Context
import android.util.Log
import androidx.work.Worker
import androidx.work.WorkerParameters
import gapedge.GapEdgeException
import gapedge.Outcome

/** If the phone is unplugged, the run is saved, and the next job goes on from there. */
class AdaptWorker(
    context: Context,
    parameters: WorkerParameters,
) : Worker(context, parameters) {
    override fun doWork(): Result =
        try {
            val record = (applicationContext as App).adaptation.run { !isStopped }
            Log.i("gap-edge", record.reason)
            if (record.outcome == Outcome.PAUSED) Result.retry() else Result.success()
        } catch (error: GapEdgeException) {
            Log.w("gap-edge", error)
            when (error.code) {
                GapEdgeException.Code.TOO_FEW -> Result.success()
                GapEdgeException.Code.BUSY -> Result.retry()
                else -> Result.failure()
            }
        }
}
