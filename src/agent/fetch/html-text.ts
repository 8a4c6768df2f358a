import { convert } from "html-to-text";

export interface HtmlPage {
  html: string;
  url: string;
}

/** Runs on a worker thread: a large or deeply nested page takes seconds, which would stall every run. */
export default function htmlText({ html, url }: HtmlPage): string {
  const pathRewrite = (href: string): string => (href.startsWith("#") ? href : (URL.parse(href, url)?.href ?? href));
  return convert(html, {
    wordwrap: false,
    limits: { maxInputLength: html.length },
    selectors: [
      { selector: "a", options: { hideLinkHrefIfSameAsText: true, pathRewrite } },
      { selector: "tr", format: "block", options: { leadingLineBreaks: 1, trailingLineBreaks: 1 } },
      ...["td", "th"].map((selector) => ({ selector, format: "inlineSurround", options: { suffix: " | " } })),
      ...["h1", "h2", "h3", "h4", "h5", "h6"].map((selector) => ({ selector, options: { uppercase: false } })),
      ...["img", "svg", "template", "script", "style"].map((selector) => ({ selector, format: "skip" })),
    ],
  });
}
