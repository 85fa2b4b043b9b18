import java.lang.reflect.Field;
import java.util.ArrayList;
import java.util.List;
import org.apache.spark.SecurityManager;
import org.apache.spark.SparkConf;
import org.apache.spark.deploy.ExternalShuffleService;
import org.apache.spark.network.TransportContext;
import org.apache.spark.network.crypto.AuthServerBootstrap;
import org.apache.spark.network.server.TransportServerBootstrap;
import org.apache.spark.network.shuffle.ExternalBlockHandler;
import org.apache.spark.network.shuffle.RemoteBlockPushResolver;
import org.apache.spark.network.util.TransportConf;

/**
 * Spark's External Shuffle Service on a free loopback port. Its own start() can only listen on
 * every interface, so this puts the same handler, settings and handshake behind another socket.
 * Each argument is a Spark setting, as key=value. Each "--" begins the further settings of one
 * of several services.
 */
public final class LoopbackShuffleService {
  public static void main(String[] settings) throws Exception {
    SparkConf conf = new SparkConf().set("spark.shuffle.service.enabled", "true");
    List<SparkConf> variants = new ArrayList<>();
    SparkConf current = conf;
    for (String setting : settings) {
      if (setting.equals("--")) {
        current = conf.clone();
        variants.add(current);
      } else {
        String[] pair = setting.split("=", 2);
        current.set(pair[0], pair[1]);
      }
    }
    String line = "listening on";
    for (SparkConf variant : variants.isEmpty() ? List.of(conf) : variants) {
      line += " 127.0.0.1:" + serve(variant);
    }
    System.out.println(line);
    Thread.currentThread().join();
  }

  private static int serve(SparkConf conf) throws Exception {
    SecurityManager security = new SecurityManager(conf,
        SecurityManager.$lessinit$greater$default$2(), SecurityManager.$lessinit$greater$default$3());
    ExternalShuffleService service = new ExternalShuffleService(conf, security);

    // The factory for this has a different signature in each version of Spark.
    Field field = ExternalShuffleService.class.getDeclaredField("transportConf");
    field.setAccessible(true);
    TransportConf transport = (TransportConf) field.get(service);

    List<TransportServerBootstrap> handshakes = security.isAuthenticationEnabled()
        ? List.of(new AuthServerBootstrap(transport, security))
        : List.of();
    // Only Spark's service for YARN can merge, and this is how it puts its handler together.
    ExternalBlockHandler handler = conf.getBoolean("spark.shuffle.push.enabled", false)
        ? new ExternalBlockHandler(transport, null, new RemoteBlockPushResolver(transport, null))
        : service.getBlockHandler();
    return new TransportContext(transport, handler, true)
        .createServer("127.0.0.1", 0, handshakes)
        .getPort();
  }
}
