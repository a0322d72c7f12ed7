package yonder;

import java.util.List;
import java.util.Optional;

/** A service or group as the cluster lists it. */
public record ServiceInfo(String name, String tenant, boolean group, List<Member> members) {
  /**
   * One running service.
   *
   * @param allowed the tenants that it admits besides its own, unless it admits all
   */
  public record Member(String node, ClientId client, Optional<List<String>> allowed) {
    Member(Fields it) {
      this(it.text(), ClientId.read(it), it.optional(tenants -> tenants.list(Fields::text)));
    }
  }

  ServiceInfo(Fields it) {
    this(it.text(), it.text(), it.flag(), it.list(Member::new));
  }
}
