package yonder.jetty;

import static yonder.Checks.PATIENCE;

import java.io.InputStream;
import java.util.concurrent.TimeUnit;
import org.eclipse.jetty.client.CompletableResponseListener;
import org.eclipse.jetty.client.ContentResponse;
import org.eclipse.jetty.client.HttpClient;
import org.eclipse.jetty.client.InputStreamResponseListener;
import org.eclipse.jetty.client.Request;
import org.eclipse.jetty.util.component.LifeCycle;
import yonder.Client;

/** A running HTTP client, and the start of its URLs. */
record Web(HttpClient http, String base) implements AutoCloseable {
  Web {
    http.setIdleTimeout(0);
    http.setConnectTimeout(PATIENCE.toMillis());
    LifeCycle.start(http);
  }

  static Web of(Client client, String name) {
    return new Web(new YonderHttpClient(client), "http://" + name);
  }

  static Web ofPort(int port) {
    return new Web(new HttpClient(), "http://127.0.0.1:" + port);
  }

  Request request(String path) {
    return http.newRequest(base + path).timeout(PATIENCE.toSeconds(), TimeUnit.SECONDS);
  }

  ContentResponse get(String path) throws Exception {
    return send(request(path));
  }

  static ContentResponse send(Request request) throws Exception {
    return new CompletableResponseListener(request, 64 << 20).send().get();
  }

  /** A response's body, which comes only as fast as it is read. */
  InputStream open(String path) throws Exception {
    InputStreamResponseListener listener = new InputStreamResponseListener();
    request(path).send(listener);
    listener.get(PATIENCE.toSeconds(), TimeUnit.SECONDS);
    return listener.getInputStream();
  }

  @Override
  public void close() {
    LifeCycle.stop(http);
  }
}
