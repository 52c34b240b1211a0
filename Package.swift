// swift-tools-version: 6.0
// The Swift client is in sdk/swift. SwiftPM takes a git dependency only from the root of its repository.
import PackageDescription

let examples = ["Run", "Stream", "Cancel", "Confirm", "Function"].map { name in
    Target.executableTarget(name: "\(name)Example", dependencies: ["MiniMe"], path: "sdk/swift/Examples/\(name)")
}

let package = Package(
    name: "mini-me",
    platforms: [.macOS(.v13)],
    products: [.library(name: "MiniMe", targets: ["MiniMe"])],
    targets: [
        .target(name: "MiniMe", path: "sdk/swift/Sources/MiniMe"),
        .executableTarget(name: "ConformanceDriver", dependencies: ["MiniMe"], path: "sdk/swift/Tests/Driver"),
        .executableTarget(name: "Bench", dependencies: ["MiniMe"], path: "sdk/swift/Bench"),
        .testTarget(name: "MiniMeTests", dependencies: ["MiniMe"], path: "sdk/swift/Tests/MiniMeTests"),
    ] + examples
)
