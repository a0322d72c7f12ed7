import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import net.spy.memcached.AddrUtil;
import net.spy.memcached.CASResponse;
import net.spy.memcached.ConnectionFactoryBuilder;
import net.spy.memcached.ConnectionFactoryBuilder.Protocol;
import net.spy.memcached.MemcachedClient;

/** Checks the servers at the given addresses with spymemcached, in both of its protocols. */
final class Check {
  private Check() {}

  public static void main(String[] addresses) throws Exception {
    for (String address : addresses) {
      check(address, Protocol.TEXT);
      check(address, Protocol.BINARY);
    }
  }

  private static void check(String address, Protocol protocol) throws Exception {
    var settings = new ConnectionFactoryBuilder().setProtocol(protocol).setOpTimeout(20_000);
    var client = new MemcachedClient(settings.build(), AddrUtil.getAddresses(address));
    try {
      expect(client.flush().get(), true);
      stores(client);
      swaps(client);
      counters(client);
      bulk(client);
      String version = client.getVersions().values().iterator().next();
      expect(client.getStats().values().iterator().next().get("version"), version);
      if (protocol == Protocol.BINARY) {
        expect(client.getAndTouch("key1", 1000).getValue(), List.of(1));
      }
    } finally {
      client.shutdown();
    }
    System.out.println(address + (protocol == Protocol.TEXT ? " text ok" : " binary ok"));
  }

  private static void stores(MemcachedClient client) throws Exception {
    expect(client.replace("k", 0, "b").get(), false);
    expect(client.add("k", 0, "b").get(), true);
    expect(client.add("k", 0, "x").get(), false);
    expect(client.append("k", "c").get(), true);
    expect(client.prepend("k", "a").get(), true);
    expect(client.touch("k", 1000).get(), true);
    expect(client.get("k"), "abc");
    expect(client.delete("k").get(), true);
    expect(client.delete("k").get(), false);
    expect(client.get("k"), null);
  }

  private static void swaps(MemcachedClient client) throws Exception {
    expect(client.set("k", 0, 1.5).get(), true);
    long token = client.gets("k").getCas();
    expect(token > 0, true);
    expect(client.cas("k", token, 2.5), CASResponse.OK);
    expect(client.cas("k", token, 3.5), CASResponse.EXISTS);
    expect(client.cas("absent", token, 3.5), CASResponse.NOT_FOUND);
    expect(client.get("k"), 2.5);
  }

  private static void counters(MemcachedClient client) {
    expect(client.incr("count", 1), -1L);
    expect(client.incr("count", 1, 100), 100L);
    expect(client.incr("count", 5), 105L);
    expect(client.decr("count", 200), 0L);
  }

  /** Nothing waits for the stores, so the client pipelines them, quietly where it can. */
  private static void bulk(MemcachedClient client) {
    Map<String, Object> items = new HashMap<>();
    for (int number = 0; number < 300; number++) {
      items.put("key" + number, List.of(number));
    }
    items.put("compressed", "long ".repeat(100_000));
    items.forEach((key, value) -> client.set(key, 0, value));
    expect(client.getBulk(items.keySet()).equals(items), true);
  }

  private static void expect(Object actual, Object expected) {
    if (!Objects.equals(actual, expected)) {
      throw new AssertionError("got " + actual + ", expected " + expected);
    }
  }
}
