// Reads an MCAP file with the format's own package, by its index and as a stream, and prints JSON.
const fs = require("fs");
const { McapIndexedReader, McapStreamReader } = require("@mcap/core");
const protobuf = require("protobufjs");
const descriptor = require("protobufjs/ext/descriptor");

async function main(path, from) {
  const bytes = fs.readFileSync(path);
  const stream = new McapStreamReader({ validateCrcs: true });
  stream.append(bytes);
  let streamed = 0;
  for (let record; (record = stream.nextRecord()); ) streamed += record.type === "Message";

  const reader = await McapIndexedReader.Initialize({
    readable: {
      size: async () => BigInt(bytes.length),
      read: async (at, size) => bytes.subarray(Number(at), Number(at + size)),
    },
  });
  const rows = [];
  for (const channel of reader.channelsById.values()) {
    const schema = reader.schemasById.get(channel.schemaId);
    const root = protobuf.Root.fromDescriptor(descriptor.FileDescriptorSet.decode(schema.data));
    const type = root.lookupType(schema.name);
    for await (const message of reader.readMessages({ startTime: BigInt(from), validateCrcs: true }))
      rows.push({ topic: channel.topic, ...type.toObject(type.decode(message.data), { bytes: String }) });
  }
  console.log(JSON.stringify({
    streamed, whole: stream.done(), counted: Number(reader.statistics.messageCount),
    chunks: reader.chunkIndexes.length, checksums: !!(reader.footer.summaryCrc && reader.dataSectionCrc), rows,
  }));
}

main(...process.argv.slice(2));
