// Markdown's tokens become elements directly. No HTML is ever parsed, so markup in the text stays text.
import { Lexer, type MarkedToken, type Token, type Tokens } from 'marked';
import type { ComponentChildren } from 'preact';
import { useMemo } from 'preact/hooks';

/** Lexing takes quadratic time on some texts, so a longer one is shown as it is. */
const MAX_MARKDOWN_CHARS = 40_000;
const FOLLOWABLE = /^(https?:\/\/|mailto:)/i;

const Link = ({ href, children }: { href: string; children: ComponentChildren }) =>
  FOLLOWABLE.test(href) ? (
    <a href={href} title={href} target="_blank" rel="noopener noreferrer">
      {children}
    </a>
  ) : (
    <span title={href}>{children}</span>
  );

const Table = ({ header, rows }: Tokens.Table) => (
  <table>
    <thead>
      <tr>
        {header.map(({ tokens, align }) => (
          <th class={align ?? undefined}>{draw(tokens)}</th>
        ))}
      </tr>
    </thead>
    <tbody>
      {rows.map((row) => (
        <tr>
          {row.map(({ tokens, align }) => (
            <td class={align ?? undefined}>{draw(tokens)}</td>
          ))}
        </tr>
      ))}
    </tbody>
  </table>
);

function drawOne(token: MarkedToken): ComponentChildren {
  switch (token.type) {
    case 'space':
    case 'def':
      return null;
    case 'text':
      return token.tokens ? draw(token.tokens) : token.text;
    case 'escape':
      return token.text;
    case 'paragraph':
      return <p>{draw(token.tokens)}</p>;
    case 'heading':
      // A message's headings are no part of the page's outline.
      return <p class={token.depth < 3 ? 'heading large' : 'heading'}>{draw(token.tokens)}</p>;
    case 'strong':
    case 'em':
    case 'del':
    case 'blockquote':
      return <token.type>{draw(token.tokens)}</token.type>;
    case 'br':
    case 'hr':
      return <token.type />;
    case 'codespan':
      return <code>{token.text}</code>;
    case 'code':
      return <pre>{token.text}</pre>;
    case 'list':
      return token.ordered ? <ol start={token.start || 0}>{draw(token.items)}</ol> : <ul>{draw(token.items)}</ul>;
    case 'list_item':
      return <li>{draw(token.tokens)}</li>;
    case 'checkbox':
      return token.checked ? '☑ ' : '☐ ';
    case 'link':
      return <Link href={token.href}>{draw(token.tokens)}</Link>;
    case 'image':
      // Fetching it would send whatever the model put in its address.
      return <Link href={token.href}>[image: {token.text || token.href}]</Link>;
    case 'table':
      return <Table {...token} />;
    case 'html':
      return token.block ? <p class="plain">{token.raw.trimEnd()}</p> : token.raw;
  }
}

const draw = (tokens: Token[]): ComponentChildren => tokens.map((token) => drawOne(token as MarkedToken));

function drawText(text: string): ComponentChildren {
  try {
    if (text.length <= MAX_MARKDOWN_CHARS) return draw(Lexer.lex(text, { gfm: true, breaks: true }));
  } catch {
    // It is nested too deeply for the stack.
  }
  return <p class="plain">{text}</p>;
}

export const Markdown = ({ text }: { text: string }) => (
  <div class="markdown">{useMemo(() => drawText(text), [text])}</div>
);
