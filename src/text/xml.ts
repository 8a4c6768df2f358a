/** Text from skills and users cannot close or open a tag of ours. */
export function escapeXml(text: string): string {
  return text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
}

/** The least escaping that does the same, for text that a model copies. Escaping it again changes nothing. */
export function withoutTags(text: string): string {
  return text.replace(/<(?=[a-z_]|\s*\/)/gi, "&lt;");
}

/** `content` is markup already. */
export function namedTag(tag: string, name: string, content: string): string {
  return `<${tag} name="${escapeXml(name).replaceAll('"', "&quot;")}">${content}</${tag}>`;
}

/** `lines` are markup already. */
export function blockTag(tag: string, lines: string[]): string {
  return `<${tag}>\n${lines.join("\n")}\n</${tag}>`;
}
