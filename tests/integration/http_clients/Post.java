import java.io.ByteArrayInputStream;
import java.net.Authenticator;
import java.net.PasswordAuthentication;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpRequest.BodyPublishers;
import java.net.http.HttpResponse.BodyHandlers;

/** Posts one body in three ways with Java's default client, which offers h2c and logs in only after a 401. */
public class Post {
    public static void main(String[] arguments) throws Exception {
        var client = HttpClient.newBuilder().authenticator(new Authenticator() {
            protected PasswordAuthentication getPasswordAuthentication() {
                return new PasswordAuthentication("clinic", "secret".toCharArray());
            }
        }).build();
        var body = arguments[1].getBytes();
        var plain = HttpRequest.newBuilder(URI.create(arguments[0])).POST(BodyPublishers.ofByteArray(body));
        var chunked = plain.copy().POST(BodyPublishers.ofInputStream(() -> new ByteArrayInputStream(body)));
        for (var request : new HttpRequest.Builder[] {plain, chunked, plain.copy().expectContinue(true)}) {
            System.out.println(client.send(request.build(), BodyHandlers.ofString()).statusCode());
        }
    }
}
