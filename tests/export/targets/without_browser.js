// Runs hedgerow.js under node, on the cases in standard input. This file takes the place of
// onnxruntime-web, and of the little that hedgerow.js needs of a browser.

import { readFileSync } from "node:fs";

let current;

export class Tensor {
  constructor(type, data, dims) {
    Object.assign(this, { type, data, dims });
  }
}

export const InferenceSession = {
  create: async () => ({
    async run({ image }) {
      current.input = image;
      const tensors = Object.entries(current.outputs).map(([name, { type, data, dims }]) => {
        const values = (type === "float32" ? Float32Array : Int32Array).from(data);
        return [name, new Tensor(type, values, dims)];
      });
      return Object.fromEntries(tensors);
    },
  }),
};

globalThis.location = { href: import.meta.url };
globalThis.fetch = async () => ({ json: async () => current.description });
globalThis.createImageBitmap = async (photo) => ({ ...photo, close() {} });
globalThis.OffscreenCanvas = class {
  getContext() {
    return {
      fillRect() {},
      drawImage(bitmap) {
        this.data = Buffer.from(bitmap.rgba, "base64");
      },
      getImageData() {
        return { data: this.data };
      },
    };
  }
};

export async function answer({ load }) {
  const answers = [];
  for (current of JSON.parse(readFileSync(0))) {
    const model = await load();
    const result = await model.predict(current.photo, current.options);
    const minScores = current.description.labels.map((label) => model.minScore(label));
    answers.push({ input: current.input, result, minScores });
  }
  const plain = (_, value) => (ArrayBuffer.isView(value) ? Array.from(value) : value);
  console.log(JSON.stringify(answers, plain));
}
