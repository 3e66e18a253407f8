// The process that parses PDFs, which needs the polyfills too.
import './polyfills.js';
import '../../packages/media/src/pdf-text.js';
