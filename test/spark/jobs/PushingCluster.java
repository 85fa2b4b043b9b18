import org.apache.spark.SparkContext;
import org.apache.spark.deploy.LocalSparkCluster;
import org.apache.spark.scheduler.ExternalClusterManager;
import org.apache.spark.scheduler.SchedulerBackend;
import org.apache.spark.scheduler.TaskScheduler;
import org.apache.spark.scheduler.TaskSchedulerImpl;
import org.apache.spark.scheduler.cluster.StandaloneSchedulerBackend;
import org.apache.spark.storage.BlockManagerId;
import scala.Option;
import scala.collection.immutable.List;

/**
 * The master "local-push": a local cluster that names its shuffle service as a merger. Of Spark's
 * own schedulers only YARN's names any, and nothing is pushed without one.
 */
public final class PushingCluster implements ExternalClusterManager {
  /** Spark compares hosts as strings, so another name for this one makes the merger remote. */
  static volatile boolean remoteMerger;

  @Override
  public boolean canCreate(String master) {
    return master.equals("local-push");
  }

  @Override
  public TaskScheduler createTaskScheduler(SparkContext context, String master) {
    return new TaskSchedulerImpl(context);
  }

  @Override
  public SchedulerBackend createSchedulerBackend(SparkContext context, String master, TaskScheduler scheduler) {
    LocalSparkCluster cluster = LocalSparkCluster.apply(2, 1, 1024, context.conf());
    int port = Integer.parseInt(context.conf().get("spark.shuffle.service.port"));
    return new StandaloneSchedulerBackend((TaskSchedulerImpl) scheduler, context, cluster.start()) {
      @Override
      public List<BlockManagerId> getShufflePushMergerLocations(int partitions, int resourceProfile) {
        String host = remoteMerger ? "localhost" : "127.0.0.1";
        return Option.apply(BlockManagerId.apply("shuffle-push-merger", host, port, Option.empty())).toList();
      }

      @Override
      public void stop() {
        super.stop();
        cluster.stop();
      }
    };
  }

  @Override
  public void initialize(TaskScheduler scheduler, SchedulerBackend backend) {
    ((TaskSchedulerImpl) scheduler).initialize(backend);
  }
}
