// `gradle :gap-edge:assembleRelease` makes the AAR. VCPKG_ROOT names a checkout of vcpkg.
plugins {
    id("com.android.library")
    kotlin("android")
}

val onnxruntime = "com.microsoft.onnxruntime:onnxruntime-android:1.22.0"
val packed: Configuration by configurations.creating { isTransitive = false }

dependencies {
    api("$onnxruntime!!") // Strictly, since its symbols carry its version.
    packed("$onnxruntime@aar")
}

// CMake needs the headers and libraries inside that package.
val unpacked = layout.buildDirectory.dir("onnxruntime").get()
val unpack by tasks.registering(Sync::class) {
    from(provider { zipTree(packed.singleFile) }) { include("headers/**", "jni/**") }
    into(unpacked)
}
tasks.named("preBuild") { dependsOn(unpack) }

android {
    namespace = "gapedge.android"
    compileSdk = 35
    ndkVersion = "28.1.13356709"
    defaultConfig {
        minSdk = 24
        consumerProguardFiles("consumer-rules.pro")
        ndk.abiFilters += listOf("arm64-v8a", "x86_64")
        externalNativeBuild.cmake.arguments("-Donnxruntime_ROOT=$unpacked")
    }
    externalNativeBuild.cmake.path = file("CMakeLists.txt")
    sourceSets["main"].kotlin.srcDir("../../kotlin/gapedge")
    // Apps get it from its own package.
    packaging.jniLibs.excludes += "**/libonnxruntime.so"
}

kotlin.jvmToolchain(17)
