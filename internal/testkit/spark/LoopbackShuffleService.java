import java.lang.reflect.Field;
import java.util.List;
import org.apache.spark.SecurityManager;
import org.apache.spark.SparkConf;
import org.apache.spark.deploy.ExternalShuffleService;
import org.apache.spark.network.TransportContext;
import org.apache.spark.network.crypto.AuthServerBootstrap;
import org.apache.spark.network.server.TransportServerBootstrap;
import org.apache.spark.network.util.TransportConf;

/**
 * Spark's External Shuffle Service on a free loopback port. Its own start() can only listen on
 * every interface, so this puts the same handler, settings and handshake behind another socket.
 * Each argument is a Spark setting, as key=value.
 */
public final class LoopbackShuffleService {
  public static void main(String[] settings) throws Exception {
    SparkConf conf = new SparkConf().set("spark.shuffle.service.enabled", "true");
    for (String setting : settings) {
      String[] pair = setting.split("=", 2);
      conf.set(pair[0], pair[1]);
    }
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
    int port = new TransportContext(transport, service.getBlockHandler(), true)
        .createServer("127.0.0.1", 0, handshakes)
        .getPort();
    System.out.println("listening on 127.0.0.1:" + port);
    Thread.currentThread().join();
  }
}
