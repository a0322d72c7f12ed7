package yonder;

import java.util.OptionalLong;

/**
 * What one tenant may take of one node. An empty number is no limit.
 *
 * @param weight its share of a link among busy tenants of its priority, from 1 to 1,000
 */
public record Limits(OptionalLong memory, OptionalLong regions, OptionalLong services, OptionalLong clients,
    OptionalLong opsPerSecond, OptionalLong bytesPerSecond, Priority priority, int weight) {
  /** Whose traffic goes first. */
  public enum Priority { LOW, HIGH }

  Limits(Fields it) {
    this(it.optionalNumber(), it.optionalNumber(), it.optionalNumber(), it.optionalNumber(), it.optionalNumber(),
        it.optionalNumber(), it.word(Priority.class), (int) it.number());
  }

  Settings settings() {
    return Settings.NONE.with("memory", memory).with("regions", regions).with("services", services)
        .with("clients", clients).with("opsPerSecond", opsPerSecond).with("bytesPerSecond", bytesPerSecond)
        .with("priority", priority).with("weight", weight);
  }
}
