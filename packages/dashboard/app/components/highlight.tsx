// Loaded with the first code block that names a language. Its result is a tree, so no HTML is parsed.
import { common, createLowlight } from 'lowlight';
import type { ComponentChildren } from 'preact';

const lowlight = createLowlight(common);

type Node = ReturnType<typeof lowlight.highlight>['children'][number];

function renderNode(node: Node): ComponentChildren {
  if (node.type !== 'element') return node.type === 'text' ? node.value : null;
  return <span class={[node.properties.className].flat().join(' ')}>{node.children.map(renderNode)}</span>;
}

export const highlight = (text: string, language: string): ComponentChildren =>
  lowlight.registered(language) ? lowlight.highlight(language, text).children.map(renderNode) : text;
