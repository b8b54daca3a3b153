// Reads lines of [parser, text], and answers each with the runs [text, styles, address] that are shown.
const commonmark = require("@mattermost/commonmark");
const discord = require("discord-markdown-parser");
const slack = require("slack-message-parser");

// The schemes that a Mattermost server links by default.
const urlFilter = (url) => !/^[a-z][\w.+-]*:/i.test(url) || /^(https?|ftp|mailto|tel):/i.test(url);

function* mattermost(node, styles = [], address = null) {
  if (node.type === "link") address = decodeURI(node.destination);
  if (node.type === "item") {
    let number = node.parent.listStart;
    for (let earlier = node.prev; earlier; earlier = earlier.prev) number++;
    yield [node.listType === "ordered" ? `${number}. ` : "• ", [], null];
  }
  styles = [...styles, node.type];
  if (node.type === "latex_inline") yield ["(drawn as a formula)", styles, address];
  else if (node.type === "at_mention") yield ["(a mention)", styles, address];
  else if (node.literal) yield [node.literal, styles, address];
  else for (let child = node.firstChild; child; child = child.next) yield* mattermost(child, styles, address);
  if (/break|paragraph|heading|cell|code_block/.test(node.type)) yield ["\n", [], null];
}

function* discordRuns(nodes, styles = [], address = null) {
  for (const node of nodes) {
    const inner = [...styles, node.type];
    if (Array.isArray(node.content)) yield* discordRuns(node.content, inner, node.target ?? address);
    else yield [node.content ?? node.name ?? (/br|newline/.test(node.type) ? "\n" : `(${node.type})`), inner, address];
  }
}

function* slackRuns(node, styles = [], address = null) {
  styles = [...styles, slack.NodeType[node.type]];
  address = node.url ?? address;
  const children = node.children ?? node.label;
  if (children) for (const child of children) yield* slackRuns(child, styles, address);
  else yield [node.text ?? node.url ?? node.source, styles, address];
}

const parsers = {
  mattermost: (text) => mattermost(new commonmark.Parser({ urlFilter }).parse(text)),
  discord: (text) => discordRuns(discord.parse(text, "extended")),
  slack: (text) => slackRuns(slack.parse(text)),
};

require("node:readline")
  .createInterface({ input: process.stdin })
  .on("line", (line) => {
    const [parser, text] = JSON.parse(line);
    const runs = [];
    for (const run of parsers[parser](text)) {
      // A parser may cut between the two halves of a character.
      if (/^[\udc00-\udfff]/.test(run[0])) runs.at(-1)[0] += run[0];
      else runs.push(run);
    }
    console.log(JSON.stringify(runs));
  });
