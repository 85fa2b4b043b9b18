import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import org.apache.spark.SparkContext;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.sql.SparkSession;

/**
 * A Spark application that runs one command for each line of its input, so that many test cases
 * can share its slow start. It answers the nth command with the line "report n JSON".
 */
public final class Driver {
  private final SparkSession session = SparkSession.builder().getOrCreate();
  private final SparkContext context = session.sparkContext();
  private final Recorder recorder = new Recorder();
  // Holding on to the shuffles keeps Spark from cleaning them up unasked.
  private final Map<Integer, RecordShuffle> shuffles = new HashMap<>();

  public static void main(String[] args) throws Exception {
    Driver driver = new Driver();
    driver.context.addSparkListener(driver.recorder);
    BufferedReader input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    int count = 0;
    for (String line; (line = input.readLine()) != null; ) {
      String report = new ObjectMapper().writeValueAsString(driver.report(line.split(" ")));
      System.out.print("report " + ++count + " " + report + "\n"); // one write, which no log line can split
    }
    driver.session.stop();
  }

  private Report report(String[] words) throws Exception {
    Report report = recorder.begin();
    try {
      report.answer = run(words[0], Integer.parseInt(words[1]));
    } catch (Exception e) {
      report.troubles.add(e.toString());
    }
    context.listenerBus().waitUntilEmpty();
    return report;
  }

  private List<Long> run(String command, int argument) throws Exception {
    switch (command) {
      case "define" -> {
        RecordShuffle shuffle = new RecordShuffle(new JavaSparkContext(context), argument);
        shuffles.put(shuffle.id(), shuffle);
        return List.of((long) shuffle.id());
      }
      case "sum" -> {
        return shuffles.get(argument).sums();
      }
      case "join" -> {
        return OrderJoin.totals(session, argument);
      }
      case "executors" -> awaitExecutors(argument);
      case "map" -> shuffles.get(argument).runMapStage();
      case "clean" -> context.cleaner().get().doCleanupShuffle(argument, true);
      case "remoteMerger" -> PushingCluster.remoteMerger = argument != 0;
      case "kill" -> kill(String.valueOf(argument));
      default -> throw new IllegalArgumentException("unknown command " + command);
    }
    return List.of();
  }

  /** Waits for block managers, since an executor is announced before it registers with the shuffle service. */
  private void awaitExecutors(int count) throws Exception {
    long deadline = System.nanoTime() + TimeUnit.MINUTES.toNanos(4);
    while (context.getExecutorMemoryStatus().size() <= count) { // the driver has one too
      if (System.nanoTime() - deadline > 0) {
        throw new TimeoutException("fewer than " + count + " executors came up");
      }
      Thread.sleep(10);
    }
  }

  private void kill(String executor) throws Exception {
    if (!context.killExecutor(executor)) {
      throw new IllegalStateException("Spark refused to kill executor " + executor);
    }
    recorder.awaitRemoval(executor);
  }
}
