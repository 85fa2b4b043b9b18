import java.io.File;
import java.io.IOException;
import java.io.InputStream;
import java.net.URI;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;
import org.apache.spark.network.TransportContext;
import org.apache.spark.network.buffer.FileSegmentManagedBuffer;
import org.apache.spark.network.buffer.ManagedBuffer;
import org.apache.spark.network.buffer.NioManagedBuffer;
import org.apache.spark.network.client.RpcResponseCallback;
import org.apache.spark.network.client.TransportClient;
import org.apache.spark.network.server.NoOpRpcHandler;
import org.apache.spark.network.shuffle.BlockFetchingListener;
import org.apache.spark.network.shuffle.ExternalBlockStoreClient;
import org.apache.spark.network.shuffle.protocol.UploadBlock;
import org.apache.spark.network.shuffle.protocol.UploadBlockStream;
import org.apache.spark.network.util.MapConfigProvider;
import org.apache.spark.network.util.TransportConf;

/**
 * Uploader ADDR APP EXECUTOR FILE DIR BLOCK_ID...
 *
 * <p>Uses Spark's own clients to store FILE as the blocks "whole" and "streamed", and to fetch blocks into DIR.
 */
public class Uploader {
  static final TransportConf CONF = new TransportConf("shuffle", MapConfigProvider.EMPTY);
  static final byte[] METADATA = "opaque\0metadata".getBytes(StandardCharsets.UTF_8);

  public static void main(String[] args) {
    try {
      URI server = URI.create("//" + args[0]);
      upload(server, args[1], new File(args[3]));
      fetch(server, args[1], args[2], Path.of(args[4]), Arrays.copyOfRange(args, 5, args.length));
    } catch (Throwable failure) {
      fail(failure);
    }
    System.exit(0);
  }

  static void fail(Throwable failure) {
    failure.printStackTrace();
    Runtime.getRuntime().halt(1);
  }

  static void upload(URI server, String app, File file) throws Exception {
    TransportClient client = new TransportContext(CONF, new NoOpRpcHandler())
        .createClientFactory().createClient(server.getHost(), server.getPort());
    client.sendRpcSync(new UploadBlock(app, "0", "whole", METADATA, Files.readAllBytes(file.toPath())).toByteBuffer(), 60_000);

    CompletableFuture<Void> stored = new CompletableFuture<>();
    client.uploadStream(
        new NioManagedBuffer(new UploadBlockStream("streamed", METADATA).toByteBuffer()),
        new FileSegmentManagedBuffer(CONF, file, 0, file.length()),
        new RpcResponseCallback() {
          @Override
          public void onSuccess(ByteBuffer response) {
            stored.complete(null);
          }

          @Override
          public void onFailure(Throwable failure) {
            stored.completeExceptionally(failure);
          }
        });
    stored.get();
  }

  static void fetch(URI server, String app, String executor, Path dir, String[] ids) throws Exception {
    ExternalBlockStoreClient client = new ExternalBlockStoreClient(CONF, null, false, 5000);
    client.init(app);
    CountDownLatch left = new CountDownLatch(ids.length);
    client.fetchBlocks(server.getHost(), server.getPort(), executor, ids, new BlockFetchingListener() {
      @Override
      public void onBlockFetchSuccess(String id, ManagedBuffer data) {
        try (InputStream in = data.createInputStream()) {
          Files.copy(in, dir.resolve(id));
          left.countDown();
        } catch (IOException failure) {
          fail(failure);
        }
      }

      @Override
      public void onBlockFetchFailure(String id, Throwable failure) {
        fail(failure);
      }
    }, null);
    left.await();
  }
}
