// Runs a file on the WebAssembly build of LiteRT.js, under Node in place of a browser's worker.
import { readFileSync, writeSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, resolve } from "node:path";
import { createInterface } from "node:readline";

const [folder, path] = process.argv.slice(2);
const core = resolve(folder, "node_modules/@litertjs/core");
const TYPES = { float32: Float32Array, int32: Int32Array, uint8: Uint8Array };

console.log = console.info = console.error;
globalThis.self = globalThis;
globalThis.navigator ??= {};
globalThis.importScripts = (script) => {
  const load = new Function("require", "__dirname", `${readFileSync(script)}; return ModuleFactory`);
  self.ModuleFactory = load(createRequire(script), dirname(script));
};

function tensorOf(Tensor, [dtype, shape, data]) {
  if (!TYPES[dtype]) throw new Error(`LiteRT.js has no tensors of ${dtype}`);
  return new Tensor(new TYPES[dtype](Uint8Array.from(Buffer.from(data, "base64")).buffer), shape);
}

async function packed(tensor) {
  const { buffer, byteOffset, byteLength } = await tensor.data();
  const data = Buffer.from(buffer, byteOffset, byteLength).toString("base64");
  return [tensor.type.dtype, [...tensor.type.layout.dimensions], data];
}

try {
  const { Tensor, loadAndCompile, loadLiteRt } = await import(`${core}/dist/index.js`);
  await loadLiteRt(`${core}/wasm/`);
  const model = await loadAndCompile(new Uint8Array(readFileSync(path)), { accelerator: "wasm" });
  for await (const line of createInterface({ input: process.stdin })) {
    const given = Object.entries(JSON.parse(line)).map(([key, x]) => [key, tensorOf(Tensor, x)]);
    const outputs = await model.run(Object.fromEntries(given));
    for (const key in outputs) outputs[key] = await packed(outputs[key]);
    process.stdout.write(`${JSON.stringify(outputs)}\n`);
  }
} catch (error) {
  writeSync(2, `${error}\n`);
  process.exit(1);
}
