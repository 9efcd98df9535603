// Files to and from the kernel, in pieces.

import { h } from "../../display/static/dom.js";
/** @import { Channel } from "../../display/static/channel.js" */
/** @import { Progress } from "./status.js" */

/** Gives the kernel's ticket for the files. @param {Channel} channel @param {File[]} files @param {Progress} progress */
export async function upload(channel, files, progress) {
  const { ticket, chunk } = await channel.request("start_upload", {});
  const total = files.reduce((sum, file) => sum + file.size, 0);
  let sent = 0;
  for (const file of files) {
    for (let offset = 0; offset === 0 || offset < file.size; offset += chunk) {
      const piece = await file.slice(offset, offset + chunk).arrayBuffer();
      await channel.request("upload", { ticket, name: file.name }, piece.byteLength ? [piece] : []);
      progress("Uploading", (sent += piece.byteLength) / (total || 1));
    }
  }
  return ticket;
}

/** @param {Channel} channel @param {Args<"start_download">} file @param {Progress} progress */
export async function download(channel, file, progress) {
  const { ticket, files } = await channel.request("start_download", file);
  for (const { name, size } of files) {
    const pieces = [];
    for (let offset = 0; offset < size; offset += pieces[pieces.length - 1].size) {
      pieces.push(new Blob([await channel.request("download", { ticket, name, offset })]));
      progress("Downloading", offset / size);
    }
    const url = URL.createObjectURL(new Blob(pieces, { type: "application/octet-stream" }));
    h("a", { href: url, download: name }).click();
    setTimeout(() => URL.revokeObjectURL(url), 60_000);
  }
  await channel.request("end_download", { ticket });
}
