package yonder.hadoop;

import java.nio.file.Path;
import java.time.Duration;
import java.util.Locale;
import org.apache.hadoop.conf.Configuration;
import yonder.AttachOptions;
import yonder.Client;

/** The properties that both sides read, and the name by which they meet. */
final class Settings {
  static final String DIR = "yonder.dir";
  static final String VIA = "yonder.via";
  static final String TENANT = "yonder.shuffle.tenant";
  static final String THREADS = "yonder.shuffle.threads";

  private Settings() {}

  static Client attach(Configuration conf, Duration wait) {
    String dir = conf.getTrimmed(DIR, "");
    String via = conf.getTrimmed(VIA, "");
    AttachOptions options = new AttachOptions().waitFor(wait);
    options = dir.isEmpty() ? options : options.dir(Path.of(dir));
    return Client.attach(via.isEmpty() ? options : options.via(via));
  }

  /** A reducer knows a map's node manager only as {@code HOST:PORT} of its stock shuffle. */
  static String serviceName(String hostAndPort) {
    return "shuffle." + hostAndPort.toLowerCase(Locale.ROOT).replaceAll("[^a-z0-9.-]", "-");
  }
}
