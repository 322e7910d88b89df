// The JavaScript and TypeScript kernel. interpreter_kernel.h has its protocol. The inspector
// evaluates the code, as it does for a browser's console: `await` works anywhere, and a name can be
// declared again.
(() => {
  const fs = require('fs'), net = require('net'), util = require('util'), vm = require('vm')
  const INPUT_FD = 3, EVENTS_FD = 4
  const IMPORT = /^import\s*(?:([\w$]+)\s*,?\s*)?(?:\*\s*as\s+([\w$]+)|\{([^}]*)\})?\s*(?:from\s*)?('[^']*'|"[^"]*")/
  const session = new (require('inspector').Session)()
  const post = util.promisify(session.post.bind(session))
  const own = { import: (name) => import(name) }
  const isTyped = process.argv.splice(2)[0] === 'typescript'
  let count = 0, interrupt = () => {}

  function send(event) {
    const escape = (one) => '\\u' + one.charCodeAt(0).toString(16).padStart(4, '0')
    const valid = (_, one) => (typeof one === 'string' ? Buffer.from(one).toString() : one)
    const line = event ? JSON.stringify(event, valid).replace(/[^\0-~]/g, escape) : ''
    fs.writeFileSync(EVENTS_FD, line + '\n')
  }

  async function* readStrings() {
    let pieces = []
    for await (let data of new net.Socket({ fd: INPUT_FD, writable: false })) {
      for (let end; (end = data.indexOf(0)) >= 0; data = data.subarray(end + 1)) {
        yield Buffer.concat([...pieces, data.subarray(0, end)]).toString()
        pieces = []
      }
      pieces.push(data)
    }
    process.exit()
  }

  // In a list, or a promise would be awaited.
  async function fetchValue({ objectId, unserializableValue, value }) {
    const holder = await post('Runtime.evaluate', { expression: '__hutch', objectGroup: 'call' })
    await post('Runtime.callFunctionOn', {
      functionDeclaration: 'function (value) { this.value = value }',
      objectId: holder.result.objectId,
      arguments: [{ objectId, unserializableValue, value }],
    })
    return [own.value]
  }

  // Only where the engine has found an import statement, so one in a string stays as it is.
  function rewriteImport(code, { lineNumber, columnNumber }) {
    const at = code.split('\n', lineNumber).reduce((sum, line) => sum + line.length + 1, columnNumber)
    const [whole, main, all, names, from] = IMPORT.exec(code.slice(at)) ?? []
    if (!whole) return null
    const members = [main && `default: ${main}`, names?.replace(/\s+as\s+/g, ': ')].filter(Boolean)
    const loaded = `await __hutch.import(${from})`
    const first = all ? `const ${all} = ${loaded}; ` : ''
    return `${code.slice(0, at)}${first}const {${members}} = ${loaded};${code.slice(at + whole.length)}`
  }

  function compiles(code) {
    try {
      return new vm.Script(`async () => {${code}\n}`)
    } catch {
      return null
    }
  }

  // The inspector's code has no loader for import(). A string or a comment could hold an "@".
  function rewriteImportCalls(code) {
    return code.replace(/\bimport(?=\s*\()(?<!\.import)/g, (word, at) => {
      const fits = (text) => compiles(code.slice(0, at) + text + code.slice(at + word.length))
      return fits('__hutch.import') && !fits('@') ? '__hutch.import' : word
    })
  }

  // Node would warn that this is experimental.
  function stripTypes(code) {
    const { stripTypeScriptTypes } = require('module'), { emitWarning } = process
    if (!stripTypeScriptTypes)
      throw new Error(`TypeScript needs Node 22.13 or later, and the sandbox has ${process.version}`)
    process.emitWarning = () => {}
    try {
      return stripTypeScriptTypes(code)
    } finally {
      process.emitWarning = emitWarning
    }
  }

  async function evaluate(code) {
    const expression = `${rewriteImportCalls(code)}\n//# sourceURL=cell-${count}`
    own.start = () => post('Runtime.evaluate', { expression, replMode: true, objectGroup: 'call' })
    const started = vm.runInThisContext('__hutch.start()', { breakOnSigint: true, displayErrors: false })
    const { result, exceptionDetails } = await started
    const [value] = await fetchValue(exceptionDetails?.exception ?? result)
    if (!exceptionDetails) return value
    const isImport = value instanceof SyntaxError && value.message.includes('import statement')
    const rewritten = isImport && rewriteImport(code, exceptionDetails)
    if (rewritten) return evaluate(rewritten)
    throw value
  }

  function describe(value) {
    const text = typeof value === 'string' ? value : util.inspect(value, { maxArrayLength: null })
    try {
      const json = typeof value === 'object' && value && JSON.parse(JSON.stringify(value))
      if (json && util.isDeepStrictEqual(json, value)) return { text, json }
    } catch {}
    return { text }
  }

  function describeError(error) {
    if (!util.types.isNativeError(error))
      return { name: 'Error', value: describe(error).text, traceback: describe(error).text }
    const lines = String(error.stack).split('\n')
    const end = lines.findIndex((line) => /^ +at .*(node:inspector|\[stdin\])/.test(line))
    const traceback = lines.slice(0, end < 0 ? undefined : end).join('\n')
    return { name: String(error.name), value: String(error.message), traceback }
  }

  async function execute(code) {
    count++
    try {
      const interrupted = new Promise((_, reject) => (interrupt = reject))
      const value = await Promise.race([evaluate(isTyped ? stripTypes(code) : code), interrupted])
      if (value !== undefined) send({ type: 'result', ...describe(value), is_main_result: true })
    } catch (error) {
      send({ type: 'error', ...describeError(error) })
    }
    await post('Runtime.releaseObjectGroup', { objectGroup: 'call' })
    await new Promise(setImmediate) // for the output of callbacks that are due
  }

  async function serve(strings) {
    const next = async () => (await strings.next()).value
    async function setVariables() {
      const before = []
      for (let one; (one = await next()); ) {
        const name = one.split('=', 1)[0]
        before.push([name, process.env[name]])
        process.env[name] = one.slice(name.length + 1)
      }
      return before
    }
    for (await next(); ; send(null)) {
      await setVariables()
      const before = await setVariables(), code = await next()
      if (code) await execute(code)
      for (const [name, value] of before)
        if (value === undefined) delete process.env[name]
        else process.env[name] = value
    }
  }

  Object.defineProperty(globalThis, '__hutch', { value: own })
  for (const stream of [process.stdout, process.stderr]) stream._handle.setBlocking(true)
  process.on('SIGINT', () => interrupt(new Error('interrupted')))
  process.on('uncaughtException', (error) => console.error('Uncaught', error))
  session.connect()
  serve(readStrings()).catch((error) => {
    console.error(error)
    process.exit(1)
  })
})()
