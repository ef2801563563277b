// swift-tools-version: 6.0
import PackageDescription

let package = Package(
    name: "GapEdge",
    platforms: [.iOS(.v15), .macOS(.v12)],
    products: [.library(name: "GapEdge", targets: ["GapEdge"])],
    targets: [
        .systemLibrary(name: "CGapEdge", pkgConfig: "gap-edge"),
        .target(name: "GapEdge", dependencies: ["CGapEdge"]),
        .executableTarget(name: "Example", dependencies: ["GapEdge"]),
    ]
)
