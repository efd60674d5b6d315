// Opens a trace with the engine of Chrome's DevTools, and prints the slices that it found as JSON.
// It runs in the folder where the engine is installed.
import { readFileSync } from "node:fs";
import { resolve } from "node:path";

const { Processor } = await import(resolve("node_modules/@paulirish/trace_engine/models/trace/trace.js"));

const processor = Processor.TraceProcessor.createWithAllHandlers();
await processor.parse(JSON.parse(readFileSync(process.argv[2], "utf8")).traceEvents, { isCPUProfile: true });

const slices = [];
for (const { threads } of processor.data.Renderer.processes.values()) {
  for (const thread of threads.values()) {
    for (const { entry } of thread.tree?.roots ?? []) {
      slices.push({ thread: thread.name, name: entry.name, length_s: entry.dur / 1e6, ...entry.args });
    }
  }
}
console.log(JSON.stringify(slices));
