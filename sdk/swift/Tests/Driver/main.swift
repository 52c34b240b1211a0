// Performs a plan of the conformance suite with the public API. conformance/README.md defines the steps.
import Foundation
import MiniMe

let plan = try JSONDecoder().decode(JSON.self, from: Data(contentsOf: URL(fileURLWithPath: CommandLine.arguments[1])))
await Driver().perform(plan)
