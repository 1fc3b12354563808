import { createInterface } from "node:readline";

export const url = process.env.URL;
export const headers = { Authorization: `Bearer ${process.env.TOKEN}` };

// Makes a call for each line of standard input, and prints each result as a line.
export async function serve(call) {
  for await (const line of createInterface({ input: process.stdin })) {
    console.log(JSON.stringify(await call(JSON.parse(line))));
  }
}

// Puts what a framework hands its model, a string or blocks of text, in the form of a result.
export function asResult(shown) {
  return { content: [shown].flat().map((part) => ({ type: "text", text: part.text ?? part })) };
}
