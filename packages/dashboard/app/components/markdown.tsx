// Markdown's tokens become elements directly. No HTML is ever parsed, so markup in the text stays text.
import { decodeHTMLStrict } from 'entities/decode';
import { Marked, type MarkedToken, type Token, type Tokens } from 'marked';
import cjkFriendly from 'marked-cjk-friendly';
import type { ComponentChildren } from 'preact';
import { useMemo } from 'preact/hooks';
import { parseObject } from '../data/json.ts';
import { Code, Output } from './code.tsx';

/** Lexing takes quadratic time on some texts, so a longer one is shown as it is. */
const MAX_MARKDOWN_CHARS = 40_000;
const SAFE_LINK = /^(https?:\/\/|mailto:)/i;

/** By CommonMark's own rules, `**注意：**这里` is not bold. */
const marked = new Marked({ gfm: true, breaks: true }, cjkFriendly());

const Link = ({ href, children }: { href: string; children: ComponentChildren }) =>
  SAFE_LINK.test(href) ? (
    <a href={href} title={href} target="_blank" rel="noopener noreferrer">
      {children}
    </a>
  ) : (
    <span title={href}>{children}</span>
  );

const Table = ({ header, rows }: Tokens.Table) => (
  // biome-ignore lint/a11y/noNoninteractiveTabindex: the keyboard must be able to scroll it
  <div class="table" tabIndex={0}>
    <table>
      <thead>
        <tr>
          {header.map(({ tokens, align }) => (
            <th class={align ?? undefined}>{renderTokens(tokens)}</th>
          ))}
        </tr>
      </thead>
      <tbody>
        {rows.map((row) => (
          <tr>
            {row.map(({ tokens, align }) => (
              <td class={align ?? undefined}>{renderTokens(tokens)}</td>
            ))}
          </tr>
        ))}
      </tbody>
    </table>
  </div>
);

function renderToken(token: MarkedToken): ComponentChildren {
  switch (token.type) {
    case 'space':
    case 'def':
      return null;
    case 'text':
      return token.tokens ? renderTokens(token.tokens) : decodeHTMLStrict(token.text);
    case 'escape':
      return token.text;
    case 'paragraph':
      return <p>{renderTokens(token.tokens)}</p>;
    case 'heading':
      // A message's headings are no part of the page's outline.
      return <p class={token.depth < 3 ? 'heading large' : 'heading'}>{renderTokens(token.tokens)}</p>;
    case 'strong':
    case 'em':
    case 'del':
    case 'blockquote':
      return <token.type>{renderTokens(token.tokens)}</token.type>;
    case 'br':
    case 'hr':
      return <token.type />;
    case 'codespan':
      return <code>{token.text}</code>;
    case 'code':
      return <Code text={token.text} language={token.lang?.split(/\s/)[0]} />;
    case 'list':
      return token.ordered ? (
        <ol start={token.start || 0}>{renderTokens(token.items)}</ol>
      ) : (
        <ul>{renderTokens(token.items)}</ul>
      );
    case 'list_item':
      return <li>{renderTokens(token.tokens)}</li>;
    case 'checkbox':
      return token.checked ? '☑ ' : '☐ ';
    case 'link':
      if (token.autolink) return <Link href={token.href}>{token.text}</Link>;
      return <Link href={decodeHTMLStrict(token.href)}>{renderTokens(token.tokens)}</Link>;
    case 'image':
      // Fetching it would send whatever the model put in its address.
      return <Link href={decodeHTMLStrict(token.href)}>[image: {decodeHTMLStrict(token.text || token.href)}]</Link>;
    case 'table':
      return <Table {...token} />;
    case 'html':
      return token.block ? <p class="plain">{token.raw.trimEnd()}</p> : token.raw;
  }
}

const renderTokens = (tokens: Token[]): ComponentChildren => tokens.map((token) => renderToken(token as MarkedToken));

function renderText(text: string): ComponentChildren {
  // As Markdown, JSON would lose backslashes, underscores and asterisks.
  if (parseObject(text)) return <Output text={text} />;
  try {
    if (text.length <= MAX_MARKDOWN_CHARS) return renderTokens(marked.lexer(text));
  } catch {
    // It is nested too deeply for the stack.
  }
  return <p class="plain">{text}</p>;
}

export const Markdown = ({ text }: { text: string }) => (
  <div class="markdown">{useMemo(() => renderText(text), [text])}</div>
);
