package yonder.hadoop;

import java.io.IOException;
import java.nio.file.Path;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.mapred.JobConf;
import org.apache.hadoop.mapred.ShuffleHandler;
import org.apache.hadoop.net.NetUtils;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.server.api.ApplicationInitializationContext;
import org.apache.hadoop.yarn.server.api.ApplicationTerminationContext;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * A node manager's shuffle service, for {@code yarn.nodemanager.aux-services.mapreduce_shuffle.class}. It serves map
 * output to {@link YonderShuffle} over Yonder, and to every other job over HTTP as before.
 */
public final class YonderShuffleHandler extends ShuffleHandler {
  private static final Logger LOG = LoggerFactory.getLogger(YonderShuffleHandler.class);

  private final Jobs jobs = new Jobs();
  private ShuffleService service;

  @Override
  protected void serviceStart() throws Exception {
    super.serviceStart();
    if (getRecoveryPath() != null) {
      jobs.keepIn(Path.of(getRecoveryPath().toUri().getPath(), "yonder"));
    }
    Configuration conf = getConfig();
    String name = Settings.serviceName(host(conf) + ":" + deserializeMetaData(getMetaData()));
    service = new ShuffleService(conf, name, jobs, new MapOutputs(new JobConf(conf), getAuxiliaryLocalPathHandler()));
  }

  /** The host in this node manager's id, which it does not tell its services. */
  static String host(Configuration conf) {
    return NetUtils.getConnectAddress(conf.getSocketAddr(YarnConfiguration.NM_ADDRESS,
        YarnConfiguration.DEFAULT_NM_ADDRESS, YarnConfiguration.DEFAULT_NM_PORT)).getAddress().getCanonicalHostName();
  }

  @Override
  protected void serviceStop() throws Exception {
    if (service != null) {
      service.close();
    }
    super.serviceStop();
  }

  @Override
  public void initializeApplication(ApplicationInitializationContext context) {
    try {
      jobs.add(context.getApplicationId(), context.getUser(), context.getApplicationDataForService());
    } catch (IOException failure) {
      LOG.error("Cannot keep the token of {}", context.getApplicationId(), failure);
    }
    super.initializeApplication(context);
  }

  @Override
  public void stopApplication(ApplicationTerminationContext context) {
    try {
      jobs.remove(context.getApplicationId());
    } catch (IOException failure) {
      LOG.error("Cannot delete the token of {}", context.getApplicationId(), failure);
    }
    super.stopApplication(context);
  }
}
