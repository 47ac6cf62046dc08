// An SMSC on npm's smpp, which shares no code with the gateway. It prints its port, then each bind and submit, as JSON.
// It reports every part, and the handset answers a message that ends in "?". Arguments, for TLS: certificate, key.
const fs = require("fs");
const smpp = require("smpp");

const [cert, key] = process.argv.slice(2).map((path) => fs.readFileSync(path));
const say = (what) => console.log(JSON.stringify(what));
const national = (number) => number.replace(/^\+44/, "0");
let count = 0xa0;

function submitted(session, pdu) {
  const id = (++count).toString(16).toUpperCase();
  const text = pdu.short_message.message;
  say({ text, from: [pdu.source_addr, pdu.source_addr_ton], to: pdu.destination_addr, service: pdu.service_type });
  session.send(pdu.response({ message_id: id }));
  const back = {
    source_addr: national(pdu.destination_addr),
    source_addr_ton: 2,
    destination_addr: pdu.source_addr,
    data_coding: 8,
  };
  const report = (esm_class, state) =>
    session.deliver_sm({ ...back, esm_class, short_message: `id:000${id.toLowerCase()} stat:${state} err:000` });
  report(0x20, "UNDELIV");
  report(0x04, text === "No credit" ? "NOCRED" : text === "Odd" ? "LIMBO" : "DELIVRD");
  if (text.endsWith("?")) session.deliver_sm({ ...back, short_message: "Да" });
}

const server = smpp.createServer(cert ? { cert, key } : {}, (session) => {
  session.on("error", (error) => say({ error: String(error) }));
  session.on("bind_transceiver", (pdu) => {
    say({ range: pdu.address_range });
    session.send(pdu.response({ system_id: "node" }));
  });
  session.on("submit_sm", (pdu) => submitted(session, pdu));
  session.on("enquire_link", (pdu) => session.send(pdu.response()));
  session.on("unbind", (pdu) => session.send(pdu.response()));
});
server.listen(0, "127.0.0.1", () => say({ port: server.address().port }));
process.stdin.on("end", () => process.exit()).resume();
